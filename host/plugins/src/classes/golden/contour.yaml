gateways:
- Visibility::External contour-external/envoy
- Visibility::ClusterLocal inner/envoy
objects:
- apiVersion: projectcontour.io/v1
  kind: HTTPProxy
  metadata:
    annotations:
      projectcontour.io/ingress.class: contour-external
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop-contour-external-shop.example.com
  spec:
    routes:
    - conditions:
      - prefix: /api
      - header:
          exact: beta
          name: x-tag
      enableWebsockets: true
      permitInsecure: false
      requestHeadersPolicy:
        set:
        - name: x-share
          value: 100%
        - name: Host
          value: api.team
      retryPolicy:
        count: 2
        retryOn:
        - connect-failure
        - refused-stream
      services:
      - name: old
        port: 80
        weight: 90
      - name: new
        port: 80
        protocol: h2c
        requestHeadersPolicy:
          set:
          - name: x-new
            value: "yes"
        weight: 10
      timeoutPolicy:
        idle: infinity
        response: infinity
    - conditions:
      - prefix: /
      enableWebsockets: true
      permitInsecure: true
      retryPolicy:
        count: 2
        retryOn:
        - connect-failure
        - refused-stream
      services:
      - name: ebb-gateway
        port: 80
        weight: 100
      timeoutPolicy:
        idle: infinity
        response: infinity
    virtualhost:
      fqdn: shop.example.com
      tls:
        secretName: ebb-tls-e256a77e543dece52ef0cc946b0227dc
- apiVersion: projectcontour.io/v1
  kind: HTTPProxy
  metadata:
    annotations:
      projectcontour.io/ingress.class: inner
    labels:
      networking.internal.knative.dev/ingress: shop
    name: shop-inner-shop.team
  spec:
    routes:
    - conditions:
      - prefix: /
      enableWebsockets: true
      permitInsecure: true
      retryPolicy:
        count: 2
        retryOn:
        - connect-failure
        - refused-stream
      services:
      - name: ebb-gateway
        port: 80
        weight: 100
      timeoutPolicy:
        idle: infinity
        response: infinity
    virtualhost:
      fqdn: shop.team
secrets:
- certificates/shop to team/ebb-tls-e256a77e543dece52ef0cc946b0227dc
xds: []
