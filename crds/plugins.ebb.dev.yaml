# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: plugins.ebb.dev
spec:
  group: ebb.dev
  names:
    kind: Plugin
    plural: plugins
    singular: plugin
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.source
      name: Source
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
        description: >-
          A WebAssembly plugin. A policy has the class NAME.autoscaling.ebb.dev, and an
          ingress plugin NAME.ingress.networking.knative.dev.
        properties:
          spec:
            description: A component, its configuration and its grants.
            properties:
              configuration:
                additionalProperties:
                  type: string
                description: Given to the plugin. For a policy, these are the defaults of its parameters.
                type: object
              digest:
                description: The component must have this digest, as `ebb plugin inspect` prints it.
                type: string
              grants:
                description: >-
                  The objects that it may use. The controller's service account needs the same
                  rights.
                items:
                  properties:
                    access:
                      description: |-
                        Read: see objects, or for Secrets, name one to be placed. Own: create, change and delete objects of its own, or for
                        Secrets, have copies placed. Extend: add fields to objects of others.
                      enum:
                      - Read
                      - Own
                      - Extend
                      type: string
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    namespaces:
                      description: >-
                        With none, only that of the object that the plugin is called for. `*` stands
                        for all, and for cluster scope.
                      items:
                        type: string
                      type: array
                  required:
                  - access
                  - apiVersion
                  - kind
                  type: object
                type: array
              limits:
                description: What one call may use.
                properties:
                  memory:
                    description: From 1Mi to 1Gi. The default is 64Mi.
                    type: string
                  time:
                    description: Processor time, at most 5s. The default is 100ms for a policy, and 1s otherwise.
                    type: string
                type: object
              metricEndpoints:
                description: Where a policy's queries may go.
                items:
                  description: A server with Prometheus' query API.
                  properties:
                    headers:
                      additionalProperties:
                        type: string
                      description: >-
                        Sent with each query, such as X-Scope-OrgID. Whoever can read the Plugin sees
                        them.
                      type: object
                    interval:
                      description: How often each query is sent. The default is 5s.
                      type: string
                    name:
                      description: What a query calls it.
                      type: string
                    namespaces:
                      description: >-
                        The namespaces whose revisions may ask it; with none, all. They can then read
                        any of its series.
                      items:
                        type: string
                      type: array
                    secretHeaders:
                      additionalProperties:
                        description: An entry of an object in knative-serving.
                        properties:
                          key:
                            type: string
                          name:
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      description: Headers whose values are in Secrets.
                      type: object
                    tokenSecret:
                      description: A bearer token.
                      properties:
                        key:
                          type: string
                        name:
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    url:
                      description: What comes before /api/v1/query.
                      type: string
                  required:
                  - name
                  - url
                  type: object
                type: array
              source:
                description: >-
                  One of image, configMap and file. With no source, this is the bundled plugin of
                  the same name.
                properties:
                  configMap:
                    description: An entry of `binaryData`.
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  file:
                    description: A full path, for `ebb up` only. It is loaded again when it changes.
                    type: string
                  image:
                    description: >-
                      An OCI artifact, as `ebb plugin push` makes it. A tag is followed, within a
                      minute.
                    type: string
                  pullSecrets:
                    description: Secrets in knative-serving, for the image.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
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
              digest:
                description: Of the component in use. After a broken update, that is the one before.
                type: string
              interface:
                description: What the component exports, with its version.
                type: string
              kind:
                description: "`autoscaler`, `ingress` or `build`."
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              signedBy:
                description: The entries of config-plugin-keys whose keys have signed the component in use.
                items:
                  type: string
                type: array
              signedImage:
                description: >-
                  The signed artifact that was last in use, by its digest. A new controller loads
                  it if the source is refused.
                type: string
              source:
                description: spec.source in a word.
                type: string
            type: object
        required:
        - spec
        title: Plugin
        type: object
    served: true
    storage: true
    subresources:
      status: {}
