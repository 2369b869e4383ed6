# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ingresses.networking.internal.knative.dev
spec:
  group: networking.internal.knative.dev
  names:
    categories:
    - knative-internal
    - networking
    kind: Ingress
    plural: ingresses
    shortNames:
    - kingress
    - king
    singular: ingress
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The hosts of one Route, for the network layer.
        properties:
          spec:
            description: The hosts to serve.
            properties:
              httpOption:
                description: "`Enabled`, or `Redirected` to send plain requests for public hosts to HTTPS."
                type: string
              rules:
                items:
                  properties:
                    hosts:
                      items:
                        type: string
                      type: array
                    http:
                      properties:
                        paths:
                          description: The first that matches wins.
                          items:
                            properties:
                              appendHeaders:
                                additionalProperties:
                                  type: string
                                description: Replaces any of the same name.
                                type: object
                              headers:
                                additionalProperties:
                                  properties:
                                    exact:
                                      type: string
                                  required:
                                  - exact
                                  type: object
                                type: object
                              path:
                                description: A prefix.
                                type: string
                              rewriteHost:
                                type: string
                              splits:
                                items:
                                  properties:
                                    appendHeaders:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    percent:
                                      format: int32
                                      type: integer
                                    serviceName:
                                      type: string
                                    serviceNamespace:
                                      type: string
                                    servicePort:
                                      description: >-
                                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                        This allows you to have, for example, a JSON field that can accept a name or number.
                                      x-kubernetes-int-or-string: true
                                  type: object
                                type: array
                            type: object
                          type: array
                      type: object
                    visibility:
                      enum:
                      - ExternalIP
                      - ClusterLocal
                      type: string
                  type: object
                type: array
              tls:
                items:
                  properties:
                    hosts:
                      items:
                        type: string
                      type: array
                    secretName:
                      description: A Secret of type `kubernetes.io/tls`.
                      type: string
                    secretNamespace:
                      type: string
                  type: object
                type: array
            type: object
          status:
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: The controller's own notes.
                type: object
              conditions:
                items:
                  description: What a condition says.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    severity:
                      description: "`Info` for a condition that has no bearing on Ready."
                      type: string
                    status:
                      description: Unknown while work is under way.
                      enum:
                      - "False"
                      - Unknown
                      - "True"
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              privateLoadBalancer:
                properties:
                  ingress:
                    items:
                      properties:
                        domain:
                          type: string
                        domainInternal:
                          description: The gateway's name inside the cluster.
                          type: string
                        ip:
                          type: string
                        meshOnly:
                          type: boolean
                      type: object
                    type: array
                type: object
              publicLoadBalancer:
                properties:
                  ingress:
                    items:
                      properties:
                        domain:
                          type: string
                        domainInternal:
                          description: The gateway's name inside the cluster.
                          type: string
                        ip:
                          type: string
                        meshOnly:
                          type: boolean
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        title: Ingress
        type: object
    served: true
    storage: true
    subresources:
      status: {}
