# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: podautoscalers.autoscaling.internal.knative.dev
spec:
  group: autoscaling.internal.knative.dev
  names:
    categories:
    - knative-internal
    - autoscaling
    kind: PodAutoscaler
    plural: podautoscalers
    shortNames:
    - kpa
    - pa
    singular: podautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desiredScale
      name: DesiredScale
      type: integer
    - jsonPath: .status.actualScale
      name: ActualScale
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The scaling of one Revision.
        properties:
          spec:
            description: What is scaled. The settings are the object's annotations.
            properties:
              containerConcurrency:
                description: The most requests that one pod takes at once; 0 for no limit.
                format: int64
                type: integer
              protocolType:
                description: "`http1` or `h2c`."
                type: string
              reachability:
                description: >-
                  Whether a Route sends traffic here. min-scale does not hold for an unreachable
                  Revision.
                enum:
                - Reachable
                - Unreachable
                - null
                type: string
              scaleTargetRef:
                description: The Revision's Deployment, which exists from when the first pod is needed.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                type: object
            type: object
          status:
            properties:
              actualScale:
                description: The number of ready pods, without one that is in standby.
                format: int32
                type: integer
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
              desiredScale:
                description: The number of pods decided on.
                format: int32
                type: integer
              latestReason:
                description: >-
                  Why desiredScale is what it is, as of a few seconds ago. Only for a policy that
                  reads responses or usage.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              policy:
                description: The name of the policy's Plugin.
                type: string
              queued:
                description: How many requests wait for a pod, as of a few seconds ago. Absent if none do.
                format: int32
                type: integer
              reason:
                description: Why desiredScale last changed.
                type: string
              recording:
                description: For `ebb plugin record`, while that runs.
                type: string
              shadow:
                description: A policy that runs beside the live one, and does not act.
                properties:
                  desiredScale:
                    description: The number of pods that it would run. Absent while it fails.
                    format: int32
                    type: integer
                  fewerPodSeconds:
                    description: What it would have done without.
                    format: int64
                    type: integer
                  morePodSeconds:
                    description: What it would have run beyond the live policy, since it was chosen.
                    format: int64
                    type: integer
                  policy:
                    type: string
                  reason:
                    description: Why desiredScale last changed.
                    type: string
                  state:
                    type: string
                type: object
              standby:
                description: Present while desiredScale is 0 and the last pod is kept.
                properties:
                  mode:
                    description: "`paused` or `stopped`."
                    enum:
                    - paused
                    - stopped
                    type: string
                  since:
                    description: When the policy said zero.
                    format: date-time
                    type: string
                  until:
                    description: When the pod goes, unless a request comes first.
                    format: date-time
                    type: string
                required:
                - mode
                - since
                - until
                type: object
              state:
                description: That policy's own state, from which it goes on after a restart.
                type: string
            type: object
        required:
        - spec
        title: PodAutoscaler
        type: object
    served: true
    storage: true
    subresources:
      status: {}
