# The bundled ingress plugins: each one's config map, and its grants. The install gives the controller the same rights.
# A gateway may be in any namespace, so the grants that reach it name none.
contour:
  map: config-contour
  grants:
    - {apiVersion: projectcontour.io/v1, kind: HTTPProxy, access: Own}
    - {apiVersion: v1, kind: Secret, access: Own}
gateway-api:
  map: config-gateway
  grants:
    - {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, access: Own}
    - {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, access: Extend, namespaces: ["*"]}
    - {apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, access: Own, namespaces: ["*"]}
istio:
  map: config-istio
  grants:
    - {apiVersion: networking.istio.io/v1, kind: VirtualService, access: Own}
    - {apiVersion: networking.istio.io/v1, kind: Gateway, access: Own}
    - {apiVersion: security.istio.io/v1, kind: PeerAuthentication, access: Read, namespaces: ["*"]}
    - {apiVersion: v1, kind: Namespace, access: Read}
    - {apiVersion: v1, kind: Secret, access: Own, namespaces: ["*"]}
    - {apiVersion: v1, kind: Service, access: Read, namespaces: ["*"]}
kourier:
  map: config-kourier
  grants:
    - {apiVersion: v1, kind: Secret, access: Read, namespaces: ["*"]}
