# A WebAssembly Service, which needs no container engine. Its component comes with ebb; the source is in hello/.
#
#   ebb up -f examples/hello.yaml
#   curl http://hello.default.localhost:8080
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
spec:
  template:
    spec:
      runtimeClassName: wasm
      containers:
        - image: bundled://hello
          env:
            - name: TARGET
              value: world
