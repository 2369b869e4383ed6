# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/addressable: "true"
  name: routes.serving.knative.dev
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: ebb-controller
          namespace: knative-serving
          path: /convert
          port: 443
      conversionReviewVersions:
      - v1
  group: serving.knative.dev
  names:
    categories:
    - all
    - knative
    - serving
    kind: Route
    plural: routes
    shortNames:
    - rt
    singular: route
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
    name: v1
    schema:
      openAPIV3Schema:
        description: A URL, and the Revisions that answer at it.
        properties:
          spec:
            description: How to divide traffic.
            properties:
              traffic:
                description: The percents must add up to 100.
                items:
                  properties:
                    configurationName:
                      description: >-
                        A Configuration whose latest ready Revision is the target. Not for a Service,
                        which implies its own.
                      type: string
                    latestRevision:
                      description: >-
                        Whether the target moves to each new Revision. True exactly when there is no
                        revisionName.
                      type: boolean
                    percent:
                      description: This target's share of the requests to the main URL.
                      format: int64
                      type: integer
                    revisionName:
                      description: A fixed Revision.
                      type: string
                    tag:
                      description: Gives this target a URL of its own.
                      type: string
                    url:
                      description: The URL of the tag. Only in a status.
                      type: string
                  type: object
                type: array
            type: object
          status:
            properties:
              address:
                description: Where pods in the cluster reach the app.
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
              traffic:
                description: The targets in force, each resolved to a Revision.
                items:
                  properties:
                    configurationName:
                      description: >-
                        A Configuration whose latest ready Revision is the target. Not for a Service,
                        which implies its own.
                      type: string
                    latestRevision:
                      description: >-
                        Whether the target moves to each new Revision. True exactly when there is no
                        revisionName.
                      type: boolean
                    percent:
                      description: This target's share of the requests to the main URL.
                      format: int64
                      type: integer
                    revisionName:
                      description: A fixed Revision.
                      type: string
                    tag:
                      description: Gives this target a URL of its own.
                      type: string
                    url:
                      description: The URL of the tag. Only in a status.
                      type: string
                  type: object
                type: array
              url:
                description: Where clients reach the app.
                type: string
            type: object
        required:
        - spec
        title: Route
        type: object
    served: true
    storage: true
    subresources:
      status: {}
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An older way to write the object of the same name in v1.
        properties:
          spec:
            description: How to divide traffic.
            properties:
              generation:
                description: Has no effect.
                type: integer
              traffic:
                items:
                  description: Also has the fields of v1.
                  properties:
                    name:
                      description: The tag.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
          status:
            description: Also has the fields of v1.
            properties:
              domain:
                description: The host of url.
                type: string
              domainInternal:
                description: The host of address.url, as is address.hostname.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: false
    subresources:
      status: {}
