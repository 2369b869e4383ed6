# Written by `make generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/addressable: "true"
    duck.knative.dev/podspecable: "true"
  name: services.serving.knative.dev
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
    kind: Service
    plural: services
    shortNames:
    - kservice
    - ksvc
    singular: service
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.latestCreatedRevisionName
      name: LatestCreated
      type: string
    - jsonPath: .status.latestReadyRevisionName
      name: LatestReady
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
        description: An app with a URL. It owns a Configuration and a Route of the same name.
        properties:
          spec:
            description: What to run, and how to divide traffic among its revisions.
            properties:
              build:
                description: "Makes the image before a Revision starts: an object with apiVersion, kind and spec, for a build adapter."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: Each change to this makes a Revision.
                properties:
                  metadata:
                    description: >-
                      The Revision's labels and annotations, and its name unless that is to be
                      generated.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: A pod, and how requests reach it. It never changes.
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      automountServiceAccountToken:
                        type: boolean
                      buildRef:
                        description: An object whose condition Succeeded must be True before a pod starts.
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          name:
                            type: string
                        type: object
                      containerConcurrency:
                        description: The most requests that one pod takes at once; 0 for no limit.
                        format: int64
                        type: integer
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      hostnameOverride:
                        type: string
                      idleTimeoutSeconds:
                        description: The longest that a response may go without data.
                        format: int64
                        type: integer
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        type: object
                      overhead:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      responseStartTimeoutSeconds:
                        description: The longest that a request may wait for the start of its response.
                        format: int64
                        type: integer
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      timeoutSeconds:
                        description: The longest that a request may take, including its wait for a pod.
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            azureDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            azureFile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            cephfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            cinder:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              type: object
                            csi:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            downwardAPI:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ephemeral:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            fc:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            flexVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            flocker:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            gcePersistentDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            gitRepo:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            glusterfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            hostPath:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            image:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            iscsi:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            name:
                              type: string
                            nfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            persistentVolumeClaim:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            photonPersistentDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portworxVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      x-kubernetes-preserve-unknown-fields: true
                                                    resource:
                                                      type: string
                                                  type: object
                                              type: object
                                            type: array
                                        type: object
                                      podCertificate:
                                        properties:
                                          certificateChainPath:
                                            type: string
                                          credentialBundlePath:
                                            type: string
                                          keyPath:
                                            type: string
                                          keyType:
                                            type: string
                                          maxExpirationSeconds:
                                            format: int32
                                            type: integer
                                          signerName:
                                            type: string
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            rbd:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            scaleIO:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            vsphereVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                    type: object
                type: object
              traffic:
                description: By default, everything goes to the latest ready Revision.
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
              latestCreatedRevisionName:
                description: The Revision of the current template. It may not be ready.
                type: string
              latestReadyRevisionName:
                description: The newest Revision that has become ready.
                type: string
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
        title: Service
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.latestCreatedRevisionName
      name: LatestCreated
      type: string
    - jsonPath: .status.latestReadyRevisionName
      name: LatestReady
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
            description: >-
              One of the modes runLatest, pinned, release and manual, or else the fields of
              v1.
            properties:
              build:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generation:
                description: Has no effect.
                type: integer
              manual:
                description: The Service leaves its Configuration and its Route alone.
                type: object
              pinned:
                description: All traffic goes to one Revision.
                properties:
                  configuration:
                    description: What to run.
                    properties:
                      build:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      generation:
                        description: Has no effect.
                        type: integer
                      revisionTemplate:
                        description: Each change makes a Revision.
                        properties:
                          metadata:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: Also has the fields of v1.
                            properties:
                              buildName:
                                description: A buildRef to this Build of build.knative.dev/v1alpha1.
                                type: string
                              concurrencyModel:
                                description: "Single or Multi: a containerConcurrency of 1 or 0."
                                type: string
                              container:
                                description: The only container.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              generation:
                                description: Has no effect.
                                type: integer
                              servingState:
                                description: Has no effect.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      template:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  revisionName:
                    description: The Revision that serves.
                    type: string
                type: object
              release:
                description: Traffic goes to the names current, candidate and latest.
                properties:
                  configuration:
                    description: What to run.
                    properties:
                      build:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      generation:
                        description: Has no effect.
                        type: integer
                      revisionTemplate:
                        description: Each change makes a Revision.
                        properties:
                          metadata:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: Also has the fields of v1.
                            properties:
                              buildName:
                                description: A buildRef to this Build of build.knative.dev/v1alpha1.
                                type: string
                              concurrencyModel:
                                description: "Single or Multi: a containerConcurrency of 1 or 0."
                                type: string
                              container:
                                description: The only container.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              generation:
                                description: Has no effect.
                                type: integer
                              servingState:
                                description: Has no effect.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      template:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  revisions:
                    description: The current Revision, and perhaps a candidate. Either may be @latest.
                    items:
                      type: string
                    type: array
                  rolloutPercent:
                    description: The candidate's share, from 0 to 99.
                    type: integer
                type: object
              runLatest:
                description: All traffic goes to the latest ready Revision.
                properties:
                  configuration:
                    description: What to run.
                    properties:
                      build:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      generation:
                        description: Has no effect.
                        type: integer
                      revisionTemplate:
                        description: Each change makes a Revision.
                        properties:
                          metadata:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          spec:
                            description: Also has the fields of v1.
                            properties:
                              buildName:
                                description: A buildRef to this Build of build.knative.dev/v1alpha1.
                                type: string
                              concurrencyModel:
                                description: "Single or Multi: a containerConcurrency of 1 or 0."
                                type: string
                              container:
                                description: The only container.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              generation:
                                description: Has no effect.
                                type: integer
                              servingState:
                                description: Has no effect.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      template:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/podspecable: "true"
  name: configurations.serving.knative.dev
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
    kind: Configuration
    plural: configurations
    shortNames:
    - config
    - cfg
    singular: configuration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.latestCreatedRevisionName
      name: LatestCreated
      type: string
    - jsonPath: .status.latestReadyRevisionName
      name: LatestReady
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
        description: The current template of an app, and the line of Revisions made from it.
        properties:
          spec:
            description: What to run.
            properties:
              build:
                description: "Makes the image before a Revision starts: an object with apiVersion, kind and spec, for a build adapter."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: Each change to this makes a Revision.
                properties:
                  metadata:
                    description: >-
                      The Revision's labels and annotations, and its name unless that is to be
                      generated.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: A pod, and how requests reach it. It never changes.
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      automountServiceAccountToken:
                        type: boolean
                      buildRef:
                        description: An object whose condition Succeeded must be True before a pod starts.
                        properties:
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          name:
                            type: string
                        type: object
                      containerConcurrency:
                        description: The most requests that one pod takes at once; 0 for no limit.
                        format: int64
                        type: integer
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      hostnameOverride:
                        type: string
                      idleTimeoutSeconds:
                        description: The longest that a response may go without data.
                        format: int64
                        type: integer
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-preserve-unknown-fields: true
                                          resource:
                                            type: string
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                    type: object
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    type: object
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                    scheme:
                                      type: string
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                type: object
                              type: array
                            workingDir:
                              type: string
                          type: object
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        type: object
                      overhead:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      responseStartTimeoutSeconds:
                        description: The longest that a request may wait for the start of its response.
                        format: int64
                        type: integer
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          type: object
                        type: array
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      timeoutSeconds:
                        description: The longest that a request may take, including its wait for a pod.
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            azureDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            azureFile:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            cephfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            cinder:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              type: object
                            csi:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            downwardAPI:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            ephemeral:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            fc:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            flexVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            flocker:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            gcePersistentDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            gitRepo:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            glusterfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            hostPath:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            image:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            iscsi:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            name:
                              type: string
                            nfs:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            persistentVolumeClaim:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            photonPersistentDisk:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portworxVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      x-kubernetes-preserve-unknown-fields: true
                                                    resource:
                                                      type: string
                                                  type: object
                                              type: object
                                            type: array
                                        type: object
                                      podCertificate:
                                        properties:
                                          certificateChainPath:
                                            type: string
                                          credentialBundlePath:
                                            type: string
                                          keyPath:
                                            type: string
                                          keyType:
                                            type: string
                                          maxExpirationSeconds:
                                            format: int32
                                            type: integer
                                          signerName:
                                            type: string
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            rbd:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            scaleIO:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            vsphereVolume:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        type: array
                    type: object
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
              latestCreatedRevisionName:
                description: The Revision of the current template. It may not be ready.
                type: string
              latestReadyRevisionName:
                description: The newest Revision that has become ready.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: Configuration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.latestCreatedRevisionName
      name: LatestCreated
      type: string
    - jsonPath: .status.latestReadyRevisionName
      name: LatestReady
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
            description: What to run.
            properties:
              build:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generation:
                description: Has no effect.
                type: integer
              revisionTemplate:
                description: Each change makes a Revision.
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Also has the fields of v1.
                    properties:
                      buildName:
                        description: A buildRef to this Build of build.knative.dev/v1alpha1.
                        type: string
                      concurrencyModel:
                        description: "Single or Multi: a containerConcurrency of 1 or 0."
                        type: string
                      container:
                        description: The only container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      generation:
                        description: Has no effect.
                        type: integer
                      servingState:
                        description: Has no effect.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: revisions.serving.knative.dev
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
    kind: Revision
    plural: revisions
    shortNames:
    - rev
    singular: revision
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.serving\.knative\.dev/configuration
      name: Config Name
      type: string
    - jsonPath: .metadata.labels.serving\.knative\.dev/configurationGeneration
      name: Generation
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.actualReplicas
      name: Actual Replicas
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired Replicas
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: One immutable version of an app.
        properties:
          spec:
            description: A pod, and how requests reach it. It never changes.
            properties:
              activeDeadlineSeconds:
                format: int64
                type: integer
              affinity:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              automountServiceAccountToken:
                type: boolean
              buildRef:
                description: An object whose condition Succeeded must be True before a pod starts.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                type: object
              containerConcurrency:
                description: The most requests that one pod takes at once; 0 for no limit.
                format: int64
                type: integer
              containers:
                items:
                  properties:
                    args:
                      items:
                        type: string
                      type: array
                    command:
                      items:
                        type: string
                      type: array
                    env:
                      items:
                        properties:
                          name:
                            type: string
                          value:
                            type: string
                          valueFrom:
                            properties:
                              configMapKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              fieldRef:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldPath:
                                    type: string
                                type: object
                              fileKeyRef:
                                properties:
                                  key:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  volumeName:
                                    type: string
                                type: object
                              resourceFieldRef:
                                properties:
                                  containerName:
                                    type: string
                                  divisor:
                                    x-kubernetes-preserve-unknown-fields: true
                                  resource:
                                    type: string
                                type: object
                              secretKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                            type: object
                        type: object
                      type: array
                    envFrom:
                      items:
                        properties:
                          configMapRef:
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            type: object
                          prefix:
                            type: string
                          secretRef:
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            type: object
                        type: object
                      type: array
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    lifecycle:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    livenessProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    name:
                      type: string
                    ports:
                      items:
                        properties:
                          containerPort:
                            format: int32
                            type: integer
                          hostIP:
                            type: string
                          hostPort:
                            format: int32
                            type: integer
                          name:
                            type: string
                          protocol:
                            type: string
                        type: object
                      type: array
                    readinessProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    resizePolicy:
                      items:
                        properties:
                          resourceName:
                            type: string
                          restartPolicy:
                            type: string
                        type: object
                      type: array
                    resources:
                      properties:
                        claims:
                          items:
                            properties:
                              name:
                                type: string
                              request:
                                type: string
                            type: object
                          type: array
                        limits:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        requests:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                    restartPolicy:
                      type: string
                    restartPolicyRules:
                      items:
                        properties:
                          action:
                            type: string
                          exitCodes:
                            properties:
                              operator:
                                type: string
                              values:
                                items:
                                  format: int32
                                  type: integer
                                type: array
                            type: object
                        type: object
                      type: array
                    securityContext:
                      properties:
                        allowPrivilegeEscalation:
                          type: boolean
                        appArmorProfile:
                          properties:
                            localhostProfile:
                              type: string
                            type:
                              type: string
                          type: object
                        capabilities:
                          properties:
                            add:
                              items:
                                type: string
                              type: array
                            drop:
                              items:
                                type: string
                              type: array
                          type: object
                        privileged:
                          type: boolean
                        procMount:
                          type: string
                        readOnlyRootFilesystem:
                          type: boolean
                        runAsGroup:
                          format: int64
                          type: integer
                        runAsNonRoot:
                          type: boolean
                        runAsUser:
                          format: int64
                          type: integer
                        seLinuxOptions:
                          properties:
                            level:
                              type: string
                            role:
                              type: string
                            type:
                              type: string
                            user:
                              type: string
                          type: object
                        seccompProfile:
                          properties:
                            localhostProfile:
                              type: string
                            type:
                              type: string
                          type: object
                        windowsOptions:
                          properties:
                            gmsaCredentialSpec:
                              type: string
                            gmsaCredentialSpecName:
                              type: string
                            hostProcess:
                              type: boolean
                            runAsUserName:
                              type: string
                          type: object
                      type: object
                    startupProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    stdin:
                      type: boolean
                    stdinOnce:
                      type: boolean
                    terminationMessagePath:
                      type: string
                    terminationMessagePolicy:
                      type: string
                    tty:
                      type: boolean
                    volumeDevices:
                      items:
                        properties:
                          devicePath:
                            type: string
                          name:
                            type: string
                        type: object
                      type: array
                    volumeMounts:
                      items:
                        properties:
                          mountPath:
                            type: string
                          mountPropagation:
                            type: string
                          name:
                            type: string
                          readOnly:
                            type: boolean
                          recursiveReadOnly:
                            type: string
                          subPath:
                            type: string
                          subPathExpr:
                            type: string
                        type: object
                      type: array
                    workingDir:
                      type: string
                  type: object
                type: array
              dnsConfig:
                properties:
                  nameservers:
                    items:
                      type: string
                    type: array
                  options:
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                      type: object
                    type: array
                  searches:
                    items:
                      type: string
                    type: array
                type: object
              dnsPolicy:
                type: string
              enableServiceLinks:
                type: boolean
              ephemeralContainers:
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              hostAliases:
                items:
                  properties:
                    hostnames:
                      items:
                        type: string
                      type: array
                    ip:
                      type: string
                  type: object
                type: array
              hostIPC:
                type: boolean
              hostNetwork:
                type: boolean
              hostPID:
                type: boolean
              hostUsers:
                type: boolean
              hostname:
                type: string
              hostnameOverride:
                type: string
              idleTimeoutSeconds:
                description: The longest that a response may go without data.
                format: int64
                type: integer
              imagePullSecrets:
                items:
                  properties:
                    name:
                      type: string
                  type: object
                type: array
              initContainers:
                items:
                  properties:
                    args:
                      items:
                        type: string
                      type: array
                    command:
                      items:
                        type: string
                      type: array
                    env:
                      items:
                        properties:
                          name:
                            type: string
                          value:
                            type: string
                          valueFrom:
                            properties:
                              configMapKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              fieldRef:
                                properties:
                                  apiVersion:
                                    type: string
                                  fieldPath:
                                    type: string
                                type: object
                              fileKeyRef:
                                properties:
                                  key:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  volumeName:
                                    type: string
                                type: object
                              resourceFieldRef:
                                properties:
                                  containerName:
                                    type: string
                                  divisor:
                                    x-kubernetes-preserve-unknown-fields: true
                                  resource:
                                    type: string
                                type: object
                              secretKeyRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                            type: object
                        type: object
                      type: array
                    envFrom:
                      items:
                        properties:
                          configMapRef:
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            type: object
                          prefix:
                            type: string
                          secretRef:
                            properties:
                              name:
                                type: string
                              optional:
                                type: boolean
                            type: object
                        type: object
                      type: array
                    image:
                      type: string
                    imagePullPolicy:
                      type: string
                    lifecycle:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    livenessProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    name:
                      type: string
                    ports:
                      items:
                        properties:
                          containerPort:
                            format: int32
                            type: integer
                          hostIP:
                            type: string
                          hostPort:
                            format: int32
                            type: integer
                          name:
                            type: string
                          protocol:
                            type: string
                        type: object
                      type: array
                    readinessProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    resizePolicy:
                      items:
                        properties:
                          resourceName:
                            type: string
                          restartPolicy:
                            type: string
                        type: object
                      type: array
                    resources:
                      properties:
                        claims:
                          items:
                            properties:
                              name:
                                type: string
                              request:
                                type: string
                            type: object
                          type: array
                        limits:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        requests:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                      type: object
                    restartPolicy:
                      type: string
                    restartPolicyRules:
                      items:
                        properties:
                          action:
                            type: string
                          exitCodes:
                            properties:
                              operator:
                                type: string
                              values:
                                items:
                                  format: int32
                                  type: integer
                                type: array
                            type: object
                        type: object
                      type: array
                    securityContext:
                      properties:
                        allowPrivilegeEscalation:
                          type: boolean
                        appArmorProfile:
                          properties:
                            localhostProfile:
                              type: string
                            type:
                              type: string
                          type: object
                        capabilities:
                          properties:
                            add:
                              items:
                                type: string
                              type: array
                            drop:
                              items:
                                type: string
                              type: array
                          type: object
                        privileged:
                          type: boolean
                        procMount:
                          type: string
                        readOnlyRootFilesystem:
                          type: boolean
                        runAsGroup:
                          format: int64
                          type: integer
                        runAsNonRoot:
                          type: boolean
                        runAsUser:
                          format: int64
                          type: integer
                        seLinuxOptions:
                          properties:
                            level:
                              type: string
                            role:
                              type: string
                            type:
                              type: string
                            user:
                              type: string
                          type: object
                        seccompProfile:
                          properties:
                            localhostProfile:
                              type: string
                            type:
                              type: string
                          type: object
                        windowsOptions:
                          properties:
                            gmsaCredentialSpec:
                              type: string
                            gmsaCredentialSpecName:
                              type: string
                            hostProcess:
                              type: boolean
                            runAsUserName:
                              type: string
                          type: object
                      type: object
                    startupProbe:
                      properties:
                        exec:
                          properties:
                            command:
                              items:
                                type: string
                              type: array
                          type: object
                        failureThreshold:
                          format: int32
                          type: integer
                        grpc:
                          properties:
                            port:
                              format: int32
                              type: integer
                            service:
                              type: string
                          type: object
                        httpGet:
                          properties:
                            host:
                              type: string
                            httpHeaders:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                type: object
                              type: array
                            path:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                            scheme:
                              type: string
                          type: object
                        initialDelaySeconds:
                          format: int32
                          type: integer
                        periodSeconds:
                          format: int32
                          type: integer
                        successThreshold:
                          format: int32
                          type: integer
                        tcpSocket:
                          properties:
                            host:
                              type: string
                            port:
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        terminationGracePeriodSeconds:
                          format: int64
                          type: integer
                        timeoutSeconds:
                          format: int32
                          type: integer
                      type: object
                    stdin:
                      type: boolean
                    stdinOnce:
                      type: boolean
                    terminationMessagePath:
                      type: string
                    terminationMessagePolicy:
                      type: string
                    tty:
                      type: boolean
                    volumeDevices:
                      items:
                        properties:
                          devicePath:
                            type: string
                          name:
                            type: string
                        type: object
                      type: array
                    volumeMounts:
                      items:
                        properties:
                          mountPath:
                            type: string
                          mountPropagation:
                            type: string
                          name:
                            type: string
                          readOnly:
                            type: boolean
                          recursiveReadOnly:
                            type: string
                          subPath:
                            type: string
                          subPathExpr:
                            type: string
                        type: object
                      type: array
                    workingDir:
                      type: string
                  type: object
                type: array
              nodeName:
                type: string
              nodeSelector:
                additionalProperties:
                  type: string
                type: object
              os:
                properties:
                  name:
                    type: string
                type: object
              overhead:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                type: object
              preemptionPolicy:
                type: string
              priority:
                format: int32
                type: integer
              priorityClassName:
                type: string
              readinessGates:
                items:
                  properties:
                    conditionType:
                      type: string
                  type: object
                type: array
              resourceClaims:
                items:
                  properties:
                    name:
                      type: string
                    resourceClaimName:
                      type: string
                    resourceClaimTemplateName:
                      type: string
                  type: object
                type: array
              resources:
                properties:
                  claims:
                    items:
                      properties:
                        name:
                          type: string
                        request:
                          type: string
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              responseStartTimeoutSeconds:
                description: The longest that a request may wait for the start of its response.
                format: int64
                type: integer
              restartPolicy:
                type: string
              runtimeClassName:
                type: string
              schedulerName:
                type: string
              schedulingGates:
                items:
                  properties:
                    name:
                      type: string
                  type: object
                type: array
              securityContext:
                properties:
                  appArmorProfile:
                    properties:
                      localhostProfile:
                        type: string
                      type:
                        type: string
                    type: object
                  fsGroup:
                    format: int64
                    type: integer
                  fsGroupChangePolicy:
                    type: string
                  runAsGroup:
                    format: int64
                    type: integer
                  runAsNonRoot:
                    type: boolean
                  runAsUser:
                    format: int64
                    type: integer
                  seLinuxChangePolicy:
                    type: string
                  seLinuxOptions:
                    properties:
                      level:
                        type: string
                      role:
                        type: string
                      type:
                        type: string
                      user:
                        type: string
                    type: object
                  seccompProfile:
                    properties:
                      localhostProfile:
                        type: string
                      type:
                        type: string
                    type: object
                  supplementalGroups:
                    items:
                      format: int64
                      type: integer
                    type: array
                  supplementalGroupsPolicy:
                    type: string
                  sysctls:
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          type: string
                      type: object
                    type: array
                  windowsOptions:
                    properties:
                      gmsaCredentialSpec:
                        type: string
                      gmsaCredentialSpecName:
                        type: string
                      hostProcess:
                        type: boolean
                      runAsUserName:
                        type: string
                    type: object
                type: object
              serviceAccount:
                type: string
              serviceAccountName:
                type: string
              setHostnameAsFQDN:
                type: boolean
              shareProcessNamespace:
                type: boolean
              subdomain:
                type: string
              terminationGracePeriodSeconds:
                format: int64
                type: integer
              timeoutSeconds:
                description: The longest that a request may take, including its wait for a pod.
                format: int64
                type: integer
              tolerations:
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              topologySpreadConstraints:
                items:
                  properties:
                    labelSelector:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    matchLabelKeys:
                      items:
                        type: string
                      type: array
                    maxSkew:
                      format: int32
                      type: integer
                    minDomains:
                      format: int32
                      type: integer
                    nodeAffinityPolicy:
                      type: string
                    nodeTaintsPolicy:
                      type: string
                    topologyKey:
                      type: string
                    whenUnsatisfiable:
                      type: string
                  type: object
                type: array
              volumes:
                items:
                  properties:
                    awsElasticBlockStore:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    azureDisk:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    azureFile:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    cephfs:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    cinder:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    configMap:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                            type: object
                          type: array
                        name:
                          type: string
                        optional:
                          type: boolean
                      type: object
                    csi:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    downwardAPI:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    emptyDir:
                      properties:
                        medium:
                          type: string
                        sizeLimit:
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    ephemeral:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    fc:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    flexVolume:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    flocker:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    gcePersistentDisk:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    gitRepo:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    glusterfs:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    hostPath:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    iscsi:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      type: string
                    nfs:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    persistentVolumeClaim:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    photonPersistentDisk:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    portworxVolume:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    projected:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        sources:
                          items:
                            properties:
                              clusterTrustBundle:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                  path:
                                    type: string
                                  signerName:
                                    type: string
                                type: object
                              configMap:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              downwardAPI:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        fieldRef:
                                          properties:
                                            apiVersion:
                                              type: string
                                            fieldPath:
                                              type: string
                                          type: object
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                        resourceFieldRef:
                                          properties:
                                            containerName:
                                              type: string
                                            divisor:
                                              x-kubernetes-preserve-unknown-fields: true
                                            resource:
                                              type: string
                                          type: object
                                      type: object
                                    type: array
                                type: object
                              podCertificate:
                                properties:
                                  certificateChainPath:
                                    type: string
                                  credentialBundlePath:
                                    type: string
                                  keyPath:
                                    type: string
                                  keyType:
                                    type: string
                                  maxExpirationSeconds:
                                    format: int32
                                    type: integer
                                  signerName:
                                    type: string
                                type: object
                              secret:
                                properties:
                                  items:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        mode:
                                          format: int32
                                          type: integer
                                        path:
                                          type: string
                                      type: object
                                    type: array
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                type: object
                              serviceAccountToken:
                                properties:
                                  audience:
                                    type: string
                                  expirationSeconds:
                                    format: int64
                                    type: integer
                                  path:
                                    type: string
                                type: object
                            type: object
                          type: array
                      type: object
                    quobyte:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    rbd:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    scaleIO:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    secret:
                      properties:
                        defaultMode:
                          format: int32
                          type: integer
                        items:
                          items:
                            properties:
                              key:
                                type: string
                              mode:
                                format: int32
                                type: integer
                              path:
                                type: string
                            type: object
                          type: array
                        optional:
                          type: boolean
                        secretName:
                          type: string
                      type: object
                    storageos:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    vsphereVolume:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
          status:
            properties:
              actualReplicas:
                description: The number of ready pods.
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
              containerStatuses:
                description: The image that each container runs, in the order of the spec.
                items:
                  properties:
                    imageDigest:
                      description: The image by its digest. Absent where tags are not resolved.
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              desiredReplicas:
                description: The number of pods that the autoscaler wants.
                format: int32
                type: integer
              initContainerStatuses:
                description: The image that each init container runs, in the order of the spec.
                items:
                  properties:
                    imageDigest:
                      description: The image by its digest. Absent where tags are not resolved.
                      type: string
                    name:
                      type: string
                  type: object
                type: array
              isolation:
                description: "Where a Wasm revision runs: in its namespace's shared runner, or in pods of its own."
                enum:
                - shared
                - pod
                - null
                type: string
              logUrl:
                description: >-
                  Where the logs can be read, by logging.revision-url-template in
                  config-observability.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              standby:
                description: Present while a pod is in standby. That pod is not among the replicas.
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
              standbyMode:
                description: How the last pod stands by when the policy says zero. Absent if it does not.
                enum:
                - paused
                - stopped
                - null
                type: string
            type: object
        required:
        - spec
        title: Revision
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.serving\.knative\.dev/configuration
      name: Config Name
      type: string
    - jsonPath: .metadata.labels.serving\.knative\.dev/configurationGeneration
      name: Generation
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.actualReplicas
      name: Actual Replicas
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired Replicas
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An older way to write the object of the same name in v1.
        properties:
          spec:
            description: Also has the fields of v1.
            properties:
              buildName:
                description: A buildRef to this Build of build.knative.dev/v1alpha1.
                type: string
              concurrencyModel:
                description: "Single or Multi: a containerConcurrency of 1 or 0."
                type: string
              container:
                description: The only container.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              generation:
                description: Has no effect.
                type: integer
              servingState:
                description: Has no effect.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Also has the fields of v1.
            properties:
              imageDigest:
                description: The serving container's image, by its digest.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: false
    subresources:
      status: {}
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: clusterdomainclaims.networking.internal.knative.dev
spec:
  group: networking.internal.knative.dev
  names:
    categories:
    - knative-internal
    - networking
    kind: ClusterDomainClaim
    plural: clusterdomainclaims
    shortNames:
    - cdc
    singular: clusterdomainclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Gives a domain to one namespace.
        properties:
          spec:
            description: Who may use the domain that is this object's name.
            properties:
              namespace:
                type: string
            required:
            - namespace
            type: object
        required:
        - spec
        title: ClusterDomainClaim
        type: object
    served: true
    storage: true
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
