# Written by `make generate`.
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
