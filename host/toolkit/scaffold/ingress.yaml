# The input of `ebb plugin run`: an `input` of ebb/wit/ingress.wit. What is left out has a plain default.
configuration: {gateway: edge/envoy}
kingress:
  name: {namespace: default, name: hello}
  rules:
    - hosts: [hello.default.example.com]
