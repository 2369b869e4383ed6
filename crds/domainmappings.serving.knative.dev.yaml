# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/addressable: "true"
  name: domainmappings.serving.knative.dev
spec:
  group: serving.knative.dev
  names:
    categories:
    - all
    - knative
    - serving
    kind: DomainMapping
    plural: domainmappings
    shortNames:
    - dm
    singular: domainmapping
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Serves a Service or a Route at a domain of your own.
        properties:
          spec:
            description: What answers at the domain that is this object's name.
            properties:
              ref:
                description: >-
                  A Service or Route of serving.knative.dev/v1, or a core Service with port 80,
                  in this namespace.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
              tls:
                description: A certificate of your own.
                properties:
                  secretName:
                    description: A Secret of type `kubernetes.io/tls` in this namespace.
                    type: string
                type: object
            type: object
          status:
            properties:
              address:
                properties:
                  audience:
                    description: >-
                      The audience of the token that a request needs. Knative Eventing's senders read
                      it.
                    type: string
                  url:
                    type: string
                type: object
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
              url:
                type: string
            type: object
        required:
        - spec
        title: DomainMapping
        type: object
    served: true
    storage: true
    subresources:
      status: {}
