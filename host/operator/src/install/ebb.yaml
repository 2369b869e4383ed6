# `ebb manifests` adds the image, the definitions, the config maps and the label app.kubernetes.io/name.
# It also gives each Deployment what `install/placement.rs` says of where its pods run.
# A field that an operator, the controller or a cloud sets (replicas, caBundle, namespaceSelector) is left out, so that
# applying again keeps it.
apiVersion: v1
kind: Namespace
metadata: {name: knative-serving}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb-controller, namespace: knative-serving}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb-proxy, namespace: knative-serving}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-controller}
rules:
  - apiGroups: [serving.knative.dev]
    resources: [services]
    verbs: [get, list, watch]
  # The patch removes a finalizer that Knative has left.
  - apiGroups: [serving.knative.dev]
    resources: [domainmappings]
    verbs: [get, list, watch, patch]
  - apiGroups: [serving.knative.dev]
    resources: [configurations, revisions, routes]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [serving.knative.dev]
    resources: [revisions]
    verbs: [delete]
  - apiGroups: [caching.internal.knative.dev]
    resources: [images]
    verbs: [list, watch, create]
  - apiGroups: [serving.knative.dev]
    resources: [services/status, configurations/status, revisions/status, routes/status, domainmappings/status]
    verbs: [patch]
  # Some clusters ask for this of whoever sets blockOwnerDeletion.
  - apiGroups: [serving.knative.dev]
    resources:
      [services/finalizers, configurations/finalizers, revisions/finalizers, routes/finalizers, domainmappings/finalizers]
    verbs: [update]
  - apiGroups: [autoscaling.internal.knative.dev]
    resources: [podautoscalers/finalizers]
    verbs: [update]
  - apiGroups: [autoscaling.internal.knative.dev]
    resources: [podautoscalers, podautoscalers/status]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [networking.internal.knative.dev]
    resources: [ingresses, ingresses/status, clusterdomainclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ebb.dev]
    resources: [plugins]
    verbs: [list, watch, create]
  - apiGroups: [ebb.dev]
    resources: [plugins/status]
    verbs: [patch]
  # The gateways' pods, and their way to the proxies.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  # OpenShift asks for this of whoever puts pods' addresses in an EndpointSlice.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  # For the pods of a Service that restricts its callers, and for the shared runners.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  # The patch sets a pod's deletion cost, and notes its requests before a standby. A dry run of create finds the Pod
  # Security level of a build's namespace.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch]
  # A pod in standby gives back its reservation.
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  # Why a pod does not start; and ebb's own, of readiness and scaling.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # Whether a user may create what a build needs.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Whether the helper needs limits, what a shared runner may ask for, and how far a pod in standby may shrink.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  # Whether ebb's pods have another node to move to, and where a kubelet listens.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # For the policies that read what their pods use.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # For pull secrets, and for the variables and files of the revisions in a shared runner.
  - apiGroups: [""]
    resources: [serviceaccounts, configmaps]
    verbs: [get, list, watch]
  # Pull secrets, the helpers' keys, certificates, and their copies beside a gateway.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch, create, patch, delete]
  # What the bundled ingress plugins are granted.
  - apiGroups: [networking.istio.io]
    resources: [virtualservices, gateways]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [projectcontour.io]
    resources: [httpproxies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, referencegrants]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [ebb]
    verbs: [list, watch, patch]
  # The caBundle of the conversion webhook. The definition of Revisions also owns the shared runners.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - services.serving.knative.dev
      - configurations.serving.knative.dev
      - revisions.serving.knative.dev
      - routes.serving.knative.dev
    verbs: [list, watch, patch]
---
# The kinds that builds may use: those in the roles with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-builds}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {serving.knative.dev/controller: "true"}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebb-bundled-builds
  labels: {serving.knative.dev/controller: "true"}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [tekton.dev]
    resources: [taskruns, pipelineruns]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-builds}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-builds}
subjects:
  - {kind: ServiceAccount, name: ebb-controller, namespace: knative-serving}
  # Nobody is this user. The controller asks what it may do, to tell these rights from its own.
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:ebb:builds"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-controller, namespace: knative-serving}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [ebb-usage]
    verbs: [create]
---
# No pod runs as this account. Where there is no metrics API, the controller asks the kubelets with its token, so that no
# node is sent the controller's own.
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb-usage, namespace: knative-serving}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-usage}
rules:
  - apiGroups: [""]
    resources: [nodes/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-usage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-usage}
subjects: [{kind: ServiceAccount, name: ebb-usage, namespace: knative-serving}]
---
# Envoy's image names no user, so Kourier's pods do, which OpenShift allows only with this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-gateway, namespace: knative-serving}
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-gateway, namespace: knative-serving}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-gateway}
subjects: [{kind: ServiceAccount, name: default, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-proxy}
rules:
  - apiGroups: [serving.knative.dev]
    resources: [revisions]
    verbs: [list, watch]
  - apiGroups: [networking.internal.knative.dev]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # To tell who calls, which pods are gateways, and whom a revision admits.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-proxy, namespace: knative-serving}
rules:
  # Its own certificate, and the copies of the certificates that it serves.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # Its settings, and the trust bundles.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
# The next five have Knative's names, to which existing bindings refer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knative-serving-namespaced-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups:
      [serving.knative.dev, autoscaling.internal.knative.dev, caching.internal.knative.dev, networking.internal.knative.dev]
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knative-serving-namespaced-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups:
      [serving.knative.dev, autoscaling.internal.knative.dev, caching.internal.knative.dev, networking.internal.knative.dev]
    resources: ["*"]
    verbs: [get, list, watch]
  # Not the KIngress, whose author can claim any host, and no status.
  - apiGroups: [serving.knative.dev]
    resources: [services, configurations, revisions, routes, domainmappings]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knative-serving-namespaced-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - apiGroups:
      [serving.knative.dev, autoscaling.internal.knative.dev, caching.internal.knative.dev, networking.internal.knative.dev]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [serving.knative.dev]
    resources: [services, configurations, revisions, routes, domainmappings]
    verbs: [create, update, patch, delete, deletecollection]
---
# Knative Eventing takes these two into its own roles, to find a sink's address and to bind a sink to a template.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knative-serving-addressable-resolver
  labels: {duck.knative.dev/addressable: "true"}
rules:
  - apiGroups: [serving.knative.dev]
    resources: [services, services/status, routes, routes/status, domainmappings, domainmappings/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knative-serving-podspecable-binding
  labels: {duck.knative.dev/podspecable: "true"}
rules:
  - apiGroups: [serving.knative.dev]
    resources: [services, configurations]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-controller}
subjects: [{kind: ServiceAccount, name: ebb-controller, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-controller, namespace: knative-serving}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-controller}
subjects: [{kind: ServiceAccount, name: ebb-controller, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-proxy}
subjects: [{kind: ServiceAccount, name: ebb-proxy, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-proxy, namespace: knative-serving}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-proxy}
subjects: [{kind: ServiceAccount, name: ebb-proxy, namespace: knative-serving}]
---
apiVersion: v1
kind: Service
metadata: {name: ebb, namespace: knative-serving}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: proxy}
  ports:
    - {name: http, port: 80, targetPort: public}
    - {name: https, port: 443, targetPort: public-tls}
---
apiVersion: v1
kind: Service
metadata: {name: ebb-internal, namespace: knative-serving}
spec:
  # Not for the public Service, where a second family may make a cloud replace the load balancer.
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: proxy}
  ports:
    - {name: http, port: 80, targetPort: internal}
    - {name: https, port: 443, targetPort: internal-tls}
---
apiVersion: v1
kind: Service
metadata: {name: ebb-controller, namespace: knative-serving}
spec:
  selector: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: controller}
  ports:
    - {name: https-webhook, port: 443, targetPort: webhook}
    - {name: tcp-link, port: 8090, targetPort: link}
    - {name: tcp-xds, port: 18000, targetPort: xds}
---
# Prometheus finds each of ebb's pods through this, also one that is starting or draining.
apiVersion: v1
kind: Service
metadata: {name: ebb-metrics, namespace: knative-serving, labels: {app.kubernetes.io/component: metrics}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: ebb}
  ports:
    - {name: https-metrics, port: 9443, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ebb-controller
  namespace: knative-serving
  labels: {app.kubernetes.io/component: controller}
  annotations: {ebb.dev/default-replicas: "2"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: controller}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: controller, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: ebb-controller
      enableServiceLinks: false
      # The webhook goes on answering for up to 45 seconds.
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: cache, emptyDir: {}}]
      containers:
        - name: controller
          args: [controller, --cache-dir=/cache]
          volumeMounts: [{name: cache, mountPath: /cache}]
          env:
            - {name: EBB_POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: EBB_POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
            # The container's own image, by whatever name Kustomize or a policy has given it.
            - {name: EBB_HELPER_IMAGE, value: auto}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: link, containerPort: 8090}
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 9090}
            - {name: metrics, containerPort: 9443}
          # A frozen replica must soon leave the webhook's endpoints.
          readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 2}
          livenessProbe: {httpGet: {path: /alive, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: "4", memory: 4Gi}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ebb-proxy
  namespace: knative-serving
  labels: {app.kubernetes.io/component: proxy}
  annotations: {ebb.dev/default-replicas: "2"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: proxy}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebb, app.kubernetes.io/component: proxy, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: ebb-proxy
      enableServiceLinks: false
      # The time for load balancers to notice, and then the longest request by default.
      terminationGracePeriodSeconds: 660
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: proxy
          args: [proxy]
          env:
            - {name: EBB_POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
            - {name: EBB_POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
          ports:
            - {name: public, containerPort: 8080}
            - {name: internal, containerPort: 8081}
            - {name: peer-tls, containerPort: 8084}
            - {name: gateway, containerPort: 8083}
            - {name: public-tls, containerPort: 8443}
            - {name: internal-tls, containerPort: 8444}
            - {name: admin, containerPort: 9090}
            - {name: metrics, containerPort: 9443}
          readinessProbe: {httpGet: {path: /ready, port: admin}, periodSeconds: 1, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /alive, port: admin}, timeoutSeconds: 5, failureThreshold: 6}
          # It starts a thread for each core of its limit.
          resources: {requests: {cpu: 300m, memory: 64Mi}, limits: {cpu: "8", memory: 4Gi}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: ebb}
webhooks:
  # It comes first, to see an object as it was written. The others are given it in v1.
  - name: v1alpha1.ebb.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    matchPolicy: Exact
    clientConfig: {service: {namespace: knative-serving, name: ebb-controller, path: /v1alpha1, port: 443}}
    rules:
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1alpha1]
        resources: [services, configurations, revisions, routes]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  - name: defaults.ebb.dev
    # A bundled plugin is compiled when it is first asked, which takes seconds on a busy node.
    timeoutSeconds: 30
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: knative-serving, name: ebb-controller, path: /mutate, port: 443}}
    rules:
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1]
        resources: [services, configurations, revisions, routes]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1beta1]
        resources: [domainmappings]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # What the controller writes comes from an object that was admitted.
    matchConditions:
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:knative-serving:ebb-controller'
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ebb}
webhooks:
  - name: validation.ebb.dev
    timeoutSeconds: 30
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: knative-serving, name: ebb-controller, path: /validate, port: 443}}
    rules:
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1]
        resources: [services, configurations, revisions, routes]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [serving.knative.dev]
        apiVersions: [v1beta1]
        resources: [domainmappings]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [autoscaling.internal.knative.dev, networking.internal.knative.dev]
        apiVersions: [v1alpha1]
        resources: [podautoscalers, ingresses]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [ebb.dev]
        apiVersions: [v1alpha1]
        resources: [plugins]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:knative-serving:ebb-controller'
      # Finalizers can be removed while the controller is down.
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp) || object.spec != oldObject.spec"
  - name: config.ebb.dev
    timeoutSeconds: 30
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: knative-serving, name: ebb-controller, path: /validate, port: 443}}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      # AKS rewrites a namespaceSelector, which would then conflict with the next apply.
      - name: in-ebbs-namespace
        expression: request.namespace == 'knative-serving'
      - name: one-of-ebbs
        expression: >-
          request.name in ['config-autoscaler', 'config-certmanager', 'config-contour', 'config-defaults',
          'config-deployment', 'config-domain', 'config-features', 'config-gateway', 'config-gc', 'config-istio',
          'config-kourier', 'config-leader-election', 'config-logging', 'config-network', 'config-observability',
          'config-plugin-keys', 'config-tracing']
      # The install can be applied while the controller is down.
      - name: data-changed
        expression: has(object.data) && (oldObject == null || !has(oldObject.data) || object.data != oldObject.data)
  - name: operator.ebb.dev
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: None
    # A KnativeServing may be what installs or repairs the controller. The operator reports the same in its status.
    failurePolicy: Ignore
    clientConfig: {service: {namespace: knative-serving, name: ebb-controller, path: /validate, port: 443}}
    rules:
      - apiGroups: [operator.knative.dev]
        apiVersions: [v1beta1]
        resources: [knativeservings]
        operations: [CREATE, UPDATE]
        scope: Namespaced
