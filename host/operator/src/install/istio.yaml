# The default of `external-gateways` in config-istio.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: knative-ingress-gateway, namespace: knative-serving}
spec:
  selector: {istio: ingressgateway}
  servers:
    - port: {number: 80, name: http, protocol: HTTP}
      hosts: ["*"]
---
# These two exist only if config-istio or the KnativeServing asks for them. The Service goes to Istio's namespace.
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: knative-local-gateway, namespace: knative-serving}
spec:
  selector: {istio: ingressgateway}
  servers:
    - port: {number: 8081, name: http, protocol: HTTP}
      hosts: ["*"]
---
apiVersion: v1
kind: Service
metadata: {name: knative-local-gateway}
spec:
  selector: {istio: ingressgateway}
  ports: [{name: http2, port: 80, targetPort: 8081}]
