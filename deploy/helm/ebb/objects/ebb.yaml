# Written by `make generate`.
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-autoscaler
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-certmanager
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-contour
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-defaults
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-deployment
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-domain
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-features
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-gateway
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-gc
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-istio
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-kourier
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-leader-election
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-logging
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-network
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-observability
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-plugin-keys
  namespace: knative-serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: config-tracing
  namespace: knative-serving
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
  namespace: knative-serving
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-proxy
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
rules:
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - serving.knative.dev
  resources:
  - domainmappings
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - serving.knative.dev
  resources:
  - configurations
  - revisions
  - routes
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - serving.knative.dev
  resources:
  - revisions
  verbs:
  - delete
- apiGroups:
  - caching.internal.knative.dev
  resources:
  - images
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - serving.knative.dev
  resources:
  - services/status
  - configurations/status
  - revisions/status
  - routes/status
  - domainmappings/status
  verbs:
  - patch
- apiGroups:
  - serving.knative.dev
  resources:
  - services/finalizers
  - configurations/finalizers
  - revisions/finalizers
  - routes/finalizers
  - domainmappings/finalizers
  verbs:
  - update
- apiGroups:
  - autoscaling.internal.knative.dev
  resources:
  - podautoscalers/finalizers
  verbs:
  - update
- apiGroups:
  - autoscaling.internal.knative.dev
  resources:
  - podautoscalers
  - podautoscalers/status
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - networking.internal.knative.dev
  resources:
  - ingresses
  - ingresses/status
  - clusterdomainclaims
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ebb.dev
  resources:
  - plugins
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - ebb.dev
  resources:
  - plugins/status
  verbs:
  - patch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices/restricted
  verbs:
  - create
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods/resize
  verbs:
  - patch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - create
  - patch
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - resourcequotas
  - limitranges
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - cert-manager.io
  resources:
  - certificates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  - gateways
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - security.istio.io
  resources:
  - peerauthentications
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - projectcontour.io
  resources:
  - httpproxies
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  - referencegrants
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - gateways
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - ebb
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - services.serving.knative.dev
  - configurations.serving.knative.dev
  - revisions.serving.knative.dev
  - routes.serving.knative.dev
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
  - patch
---
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      serving.knative.dev/controller: "true"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-builds
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    serving.knative.dev/controller: "true"
  name: ebb-bundled-builds
rules:
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - tekton.dev
  resources:
  - taskruns
  - pipelineruns
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-builds
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebb-builds
subjects:
- kind: ServiceAccount
  name: ebb-controller
  namespace: knative-serving
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:ebb:builds
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
  namespace: knative-serving
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
  - patch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - ebb-usage
  resources:
  - serviceaccounts/token
  verbs:
  - create
---
apiVersion: v1
automountServiceAccountToken: false
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-usage
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-usage
rules:
- apiGroups:
  - ""
  resources:
  - nodes/metrics
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-usage
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebb-usage
subjects:
- kind: ServiceAccount
  name: ebb-usage
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-gateway
  namespace: knative-serving
rules:
- apiGroups:
  - security.openshift.io
  resourceNames:
  - nonroot-v2
  resources:
  - securitycontextconstraints
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-gateway
  namespace: knative-serving
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ebb-gateway
subjects:
- kind: ServiceAccount
  name: default
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-proxy
rules:
- apiGroups:
  - serving.knative.dev
  resources:
  - revisions
  verbs:
  - list
  - watch
- apiGroups:
  - networking.internal.knative.dev
  resources:
  - ingresses
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-proxy
  namespace: knative-serving
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: knative-serving-namespaced-view
rules:
- apiGroups:
  - serving.knative.dev
  - autoscaling.internal.knative.dev
  - caching.internal.knative.dev
  - networking.internal.knative.dev
  resources:
  - "*"
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: knative-serving-namespaced-edit
rules:
- apiGroups:
  - serving.knative.dev
  - autoscaling.internal.knative.dev
  - caching.internal.knative.dev
  - networking.internal.knative.dev
  resources:
  - "*"
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  - configurations
  - revisions
  - routes
  - domainmappings
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
  name: knative-serving-namespaced-admin
rules:
- apiGroups:
  - serving.knative.dev
  - autoscaling.internal.knative.dev
  - caching.internal.knative.dev
  - networking.internal.knative.dev
  resources:
  - "*"
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  - configurations
  - revisions
  - routes
  - domainmappings
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/addressable: "true"
  name: knative-serving-addressable-resolver
rules:
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  - services/status
  - routes
  - routes/status
  - domainmappings
  - domainmappings/status
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
    duck.knative.dev/podspecable: "true"
  name: knative-serving-podspecable-binding
rules:
- apiGroups:
  - serving.knative.dev
  resources:
  - services
  - configurations
  verbs:
  - list
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebb-controller
subjects:
- kind: ServiceAccount
  name: ebb-controller
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
  namespace: knative-serving
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ebb-controller
subjects:
- kind: ServiceAccount
  name: ebb-controller
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-proxy
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebb-proxy
subjects:
- kind: ServiceAccount
  name: ebb-proxy
  namespace: knative-serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-proxy
  namespace: knative-serving
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ebb-proxy
subjects:
- kind: ServiceAccount
  name: ebb-proxy
  namespace: knative-serving
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb
  namespace: knative-serving
spec:
  ports:
  - name: http
    port: 80
    targetPort: public
  - name: https
    port: 443
    targetPort: public-tls
  selector:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/name: ebb
  type: LoadBalancer
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-internal
  namespace: knative-serving
spec:
  ipFamilyPolicy: PreferDualStack
  ports:
  - name: http
    port: 80
    targetPort: internal
  - name: https
    port: 443
    targetPort: internal-tls
  selector:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/name: ebb
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-controller
  namespace: knative-serving
spec:
  ports:
  - name: https-webhook
    port: 443
    targetPort: webhook
  - name: tcp-link
    port: 8090
    targetPort: link
  - name: tcp-xds
    port: 18000
    targetPort: xds
  selector:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: ebb
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: ebb
  name: ebb-metrics
  namespace: knative-serving
spec:
  clusterIP: None
  ports:
  - name: https-metrics
    port: 9443
    targetPort: metrics
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ebb
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    ebb.dev/default-replicas: "2"
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: ebb
  name: ebb-controller
  namespace: knative-serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: controller
      app.kubernetes.io/name: ebb
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: ebb
        sidecar.istio.io/inject: "false"
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: controller
                  app.kubernetes.io/name: ebb
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
      - args:
        - controller
        - --cache-dir=/cache
        env:
        - name: EBB_POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: EBB_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        - name: EBB_HELPER_IMAGE
          value: auto
        image: ebb:dev
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /alive
            port: admin
          timeoutSeconds: 5
        name: controller
        ports:
        - containerPort: 8443
          name: webhook
        - containerPort: 8090
          name: link
        - containerPort: 18000
          name: xds
        - containerPort: 9090
          name: admin
        - containerPort: 9443
          name: metrics
        readinessProbe:
          failureThreshold: 2
          httpGet:
            path: /ready
            port: admin
          periodSeconds: 1
          timeoutSeconds: 3
        resources:
          limits:
            cpu: "4"
            memory: 4Gi
          requests:
            cpu: 100m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /cache
          name: cache
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: ebb-controller
      terminationGracePeriodSeconds: 60
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 30
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: controller
            app.kubernetes.io/name: ebb
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: cache
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    ebb.dev/default-replicas: "2"
  labels:
    app.kubernetes.io/component: proxy
    app.kubernetes.io/name: ebb
  name: ebb-proxy
  namespace: knative-serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: proxy
      app.kubernetes.io/name: ebb
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/component: proxy
        app.kubernetes.io/name: ebb
        sidecar.istio.io/inject: "false"
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: proxy
                  app.kubernetes.io/name: ebb
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
      - args:
        - proxy
        env:
        - name: EBB_POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        - name: EBB_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        image: ebb:dev
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /alive
            port: admin
          timeoutSeconds: 5
        name: proxy
        ports:
        - containerPort: 8080
          name: public
        - containerPort: 8081
          name: internal
        - containerPort: 8084
          name: peer-tls
        - containerPort: 8083
          name: gateway
        - containerPort: 8443
          name: public-tls
        - containerPort: 8444
          name: internal-tls
        - containerPort: 9090
          name: admin
        - containerPort: 9443
          name: metrics
        readinessProbe:
          httpGet:
            path: /ready
            port: admin
          periodSeconds: 1
          timeoutSeconds: 5
        resources:
          limits:
            cpu: "8"
            memory: 4Gi
          requests:
            cpu: 300m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: ebb-proxy
      terminationGracePeriodSeconds: 660
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 30
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: proxy
            app.kubernetes.io/name: ebb
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ebb-controller
      namespace: knative-serving
      path: /v1alpha1
      port: 443
  failurePolicy: Fail
  matchPolicy: Exact
  name: v1alpha1.ebb.dev
  rules:
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - services
    - configurations
    - revisions
    - routes
    scope: Namespaced
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ebb-controller
      namespace: knative-serving
      path: /mutate
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.userInfo.username !=
      'system:serviceaccount:knative-serving:ebb-controller'
    name: not-the-controller
  - expression: "!has(object.metadata.deletionTimestamp)"
    name: not-being-deleted
  name: defaults.ebb.dev
  rules:
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - services
    - configurations
    - revisions
    - routes
    scope: Namespaced
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - domainmappings
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 30
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ebb-controller
      namespace: knative-serving
      path: /validate
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: >-
      request.userInfo.username !=
      'system:serviceaccount:knative-serving:ebb-controller'
    name: not-the-controller
  - expression: "!has(object.metadata.deletionTimestamp) || object.spec != oldObject.spec"
    name: not-being-deleted
  name: validation.ebb.dev
  rules:
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - services
    - configurations
    - revisions
    - routes
    scope: Namespaced
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - domainmappings
    scope: Namespaced
  - apiGroups:
    - autoscaling.internal.knative.dev
    - networking.internal.knative.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - podautoscalers
    - ingresses
    scope: Namespaced
  - apiGroups:
    - ebb.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - plugins
    scope: Cluster
  sideEffects: None
  timeoutSeconds: 30
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ebb-controller
      namespace: knative-serving
      path: /validate
      port: 443
  failurePolicy: Fail
  matchConditions:
  - expression: request.namespace == 'knative-serving'
    name: in-ebbs-namespace
  - expression: >-
      request.name in ['config-autoscaler', 'config-certmanager', 'config-contour',
      'config-defaults', 'config-deployment', 'config-domain', 'config-features',
      'config-gateway', 'config-gc', 'config-istio', 'config-kourier',
      'config-leader-election', 'config-logging', 'config-network', 'config-observability',
      'config-plugin-keys', 'config-tracing']
    name: one-of-ebbs
  - expression: >-
      has(object.data) && (oldObject == null || !has(oldObject.data) || object.data
      != oldObject.data)
    name: data-changed
  name: config.ebb.dev
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - configmaps
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 30
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ebb-controller
      namespace: knative-serving
      path: /validate
      port: 443
  failurePolicy: Ignore
  name: operator.ebb.dev
  rules:
  - apiGroups:
    - operator.knative.dev
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - knativeservings
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 5
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-metrics-reader
rules:
- nonResourceURLs:
  - /metrics
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-metrics-reviewer
rules:
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: ebb
  name: ebb-metrics-reviewer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ebb-metrics-reviewer
subjects:
- kind: ServiceAccount
  name: ebb-controller
  namespace: knative-serving
- kind: ServiceAccount
  name: ebb-proxy
  namespace: knative-serving
