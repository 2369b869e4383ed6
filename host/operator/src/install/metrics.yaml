# For whoever scrapes ebb's pods. Nobody is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-metrics-reader}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# For ebb's pods, to ask whose token a scrape has and whether it may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-metrics-reviewer}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-metrics-reviewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-metrics-reviewer}
subjects:
  - {kind: ServiceAccount, name: ebb-controller, namespace: knative-serving}
  - {kind: ServiceAccount, name: ebb-proxy, namespace: knative-serving}
---
# The operator's are objects of their own, so that an install without it leaves them out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-operator-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-metrics-reviewer}
subjects: [{kind: ServiceAccount, name: ebb-operator, namespace: knative-serving}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ebb-operator-metrics, namespace: knative-serving}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [ebb-metrics-tls]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-operator-metrics, namespace: knative-serving}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebb-operator-metrics}
subjects: [{kind: ServiceAccount, name: ebb-operator, namespace: knative-serving}]
