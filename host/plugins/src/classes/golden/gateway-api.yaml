gateways:
- Visibility::External istio-system/istio-ingressgateway
objects:
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata:
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop.example.com
  spec:
    hostnames:
    - shop.example.com
    parentRefs:
    - name: knative-gateway
      namespace: istio-system
    rules:
    - filters:
      - requestRedirect:
          scheme: https
          statusCode: 301
        type: RequestRedirect
      matches:
      - headers:
        - name: x-tag
          value: beta
        - name: X-Forwarded-Proto
          value: http
        path:
          type: PathPrefix
          value: /api
    - backendRefs:
      - name: old
        port: 80
        weight: 90
      - filters:
        - requestHeaderModifier:
            set:
            - name: x-new
              value: "yes"
          type: RequestHeaderModifier
        name: new
        port: 80
        weight: 10
      filters:
      - requestHeaderModifier:
          set:
          - name: x-share
            value: 100%
        type: RequestHeaderModifier
      - type: URLRewrite
        urlRewrite:
          hostname: api.team
      matches:
      - headers:
        - name: x-tag
          value: beta
        path:
          type: PathPrefix
          value: /api
      timeouts:
        request: 0s
    - backendRefs:
      - name: ebb-gateway
        port: 80
        weight: 100
      matches:
      - path:
          type: PathPrefix
          value: /
      timeouts:
        request: 0s
- apiVersion: gateway.networking.k8s.io/v1beta1
  kind: ReferenceGrant
  metadata:
    labels:
      networking.internal.knative.dev/ingress: shop
    name: ebb-tls-400300e9df8986943ad896f94f94e921
    namespace: certificates
  spec:
    from:
    - group: gateway.networking.k8s.io
      kind: Gateway
      namespace: istio-system
    to:
    - group: ""
      kind: Secret
      name: shop
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  metadata:
    name: knative-gateway
    namespace: istio-system
  spec:
    listeners:
    - allowedRoutes:
        namespaces:
          from: Selector
          selector:
            matchLabels:
              kubernetes.io/metadata.name: team
      hostname: shop.example.com
      name: ebb-f40d9b2f6eeec78e169bc40177907bff
      port: 443
      protocol: HTTPS
      tls:
        certificateRefs:
        - name: shop
          namespace: certificates
        mode: Terminate
secrets: []
xds: []
