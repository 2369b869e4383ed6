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
          A WebAssembly plugin. An ingress plugin serves the class
          NAME.ingress.networking.knative.dev.
        properties:
          spec:
            description: A component, its configuration and its grants.
            properties:
              configuration:
                additionalProperties:
                  type: string
                description: Given to the plugin, which checks it.
                type: object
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
              source:
                properties:
                  configMap:
                    description: An entry of `binaryData` in a ConfigMap in knative-serving.
                    properties:
                      key:
                        type: string
                      name:
                        type: string
                    required:
                    - key
                    - name
                    type: object
                type: object
            required:
            - source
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: Plugin
        type: object
    served: true
    storage: true
    subresources:
      status: {}
