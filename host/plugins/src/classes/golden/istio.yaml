gateways:
- Visibility::External istio-system/istio-ingressgateway
- Visibility::ClusterLocal mesh/inner
objects:
- apiVersion: networking.istio.io/v1
  kind: Gateway
  metadata:
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop-b8393765
  spec:
    selector:
      istio: ingressgateway
    servers:
    - hosts:
      - ./shop.example.com
      port:
        name: https-26895be39ffea1fd11585bebb2a069db-0
        number: 443
        protocol: HTTPS
      tls:
        credentialName: ebb-tls-60d29060b23e18ed44e69be5eb6e964a
        minProtocolVersion: TLSV1_2
        mode: SIMPLE
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata:
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop-ingress
  spec:
    gateways:
    - knative-serving/inner
    - knative-serving/knative-ingress-gateway
    - team/shop-b8393765
    hosts:
    - shop.example.com
    - shop.team
    http:
    - match:
      - authority:
          exact: shop.example.com
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        headers:
          x-tag:
            exact: beta
        scheme:
          exact: http
        uri:
          prefix: /api
      - authority:
          prefix: "shop.example.com:"
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        headers:
          x-tag:
            exact: beta
        scheme:
          exact: http
        uri:
          prefix: /api
      redirect:
        redirectCode: 301
        scheme: https
    - headers:
        request:
          set:
            x-share: 100%%
      match:
      - authority:
          exact: shop.example.com
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        headers:
          x-tag:
            exact: beta
        uri:
          prefix: /api
      - authority:
          prefix: "shop.example.com:"
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        headers:
          x-tag:
            exact: beta
        uri:
          prefix: /api
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
      rewrite:
        authority: api.team
      route:
      - destination:
          host: old.team.svc.cluster.test
          port:
            number: 80
        weight: 90
      - destination:
          host: new.team.svc.cluster.test
          port:
            number: 80
        headers:
          request:
            set:
              x-new: "yes"
        weight: 10
    - match:
      - authority:
          exact: shop.example.com
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        uri:
          prefix: /
      - authority:
          prefix: "shop.example.com:"
        gateways:
        - knative-serving/knative-ingress-gateway
        - team/shop-b8393765
        uri:
          prefix: /
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
      route:
      - destination:
          host: ebb-gateway.team.svc.cluster.test
          port:
            number: 80
        weight: 100
    - match:
      - authority:
          exact: shop.team
        gateways:
        - knative-serving/inner
        uri:
          prefix: /
      - authority:
          prefix: "shop.team:"
        gateways:
        - knative-serving/inner
        uri:
          prefix: /
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
      route:
      - destination:
          host: ebb-gateway.team.svc.cluster.test
          port:
            number: 80
        weight: 100
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata:
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop-mesh
  spec:
    gateways:
    - mesh
    hosts:
    - shop.team
    http:
    - match:
      - gateways:
        - mesh
        uri:
          prefix: /
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
      route:
      - destination:
          host: ebb-gateway.team.svc.cluster.test
          port:
            number: 80
        weight: 100
secrets:
- certificates/shop to istio-system/ebb-tls-60d29060b23e18ed44e69be5eb6e964a
xds: []
