# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: images.caching.internal.knative.dev
spec:
  group: caching.internal.knative.dev
  names:
    categories:
    - knative-internal
    - caching
    kind: Image
    plural: images
    singular: image
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: Image
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An image that a Revision may need at short notice.
        properties:
          spec:
            description: An image, and the credentials with which to pull it.
            properties:
              image:
                type: string
              imagePullSecrets:
                items:
                  description: >-
                    LocalObjectReference contains enough information to let you locate the
                    referenced object inside the same namespace.
                  properties:
                    name:
                      description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                      type: string
                  required:
                  - name
                  type: object
                type: array
              serviceAccountName:
                type: string
            required:
            - image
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
            type: object
        required:
        - spec
        title: Image
        type: object
    served: true
    storage: true
    subresources:
      status: {}
