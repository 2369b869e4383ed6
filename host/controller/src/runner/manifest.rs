//! Builds a runner's Deployment. Nothing in it depends on the revisions, so a new one restarts no pod.

use ebb_api::{
    Entries,
    config::Config,
    keys,
    wasm::runner::{self, COMMAND, CONTAINER},
};
use ebb_kube::{Key, owners::child_of};
use ebb_link::runner::{CODE_DIRECTORY, HEALTH_PORT, LIVE_PATH, MEMORY_VARIABLE, PORT, READY_PATH, STATE_DIRECTORY};
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::api::ObjectMeta;
use serde_json::{Value, from_value, json};

use super::resources::{FITTED, Fitted};
use crate::pod_secrets::credential_variables;

#[derive(Default)]
pub struct Manifest {
    pub image: String,
    pub owner: Option<OwnerReference>,
    /// The name of the Secret with its credentials.
    pub secret: Option<String>,
    pub pull_secrets: Vec<String>,
    pub resources: Option<Fitted>,
}

/// As [`runner::SELECTOR`].
pub fn selector() -> Value {
    json!({
        "matchLabels": runner::labels(),
        "matchExpressions": [{"key": keys::REVISION_UID, "operator": "DoesNotExist"}],
    })
}

/// For the runner's other objects. Blocking the owner's deletion takes a further right on some clusters.
pub fn child_metadata(deployment: &Deployment, name: &str) -> ObjectMeta {
    let mut metadata = child_of(deployment, name, runner::labels(), Entries::new());
    metadata.owner_references.iter_mut().flatten().for_each(|owner| owner.block_owner_deletion = None);
    metadata
}

impl Manifest {
    pub fn build(&self, key: &Key, config: &Config, replicas: u32) -> serde_json::Result<Deployment> {
        let deadline = config.deployment.progress_deadline(&Entries::new()).as_secs().min(i32::MAX as u64);
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector()}});
        let pull_secrets = Vec::from_iter(self.pull_secrets.iter().map(|name| json!({"name": name})));
        let pod = json!({
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": (!pull_secrets.is_empty()).then_some(pull_secrets),
            // A stopping runner serves until its replacement has compiled, and then finishes its requests.
            "terminationGracePeriodSeconds": deadline + config.defaults.max_timeout_seconds.unsigned_abs(),
            // No user id, since some clusters assign each namespace a range of them.
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}},
            "volumes": [{"name": "code", "emptyDir": {}}, {"name": "state", "emptyDir": {"medium": "Memory"}}],
            "containers": [self.container()],
        });
        let pod_annotations = json!({
            "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "code,state",
            // A mesh would give all revisions one identity, so those that are in it have pods of their own.
            "sidecar.istio.io/inject": "false",
            "linkerd.io/inject": "disabled",
            "kubectl.kubernetes.io/default-container": CONTAINER,
        });
        let fitted = self.resources.as_ref().map(serde_json::to_string).transpose()?;
        from_value(json!({
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": runner::labels(),
                "annotations": fitted.map(|fitted| json!({FITTED: fitted})),
                "ownerReferences": self.owner.as_ref().map(|owner| [owner]),
            },
            "spec": {
                "replicas": replicas,
                "selector": selector(),
                "revisionHistoryLimit": 1,
                "progressDeadlineSeconds": deadline,
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
                "template": {"metadata": {"labels": runner::labels(), "annotations": pod_annotations}, "spec": pod},
            },
        }))
    }

    fn container(&self) -> Value {
        let memory = json!({"name": MEMORY_VARIABLE, "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}}});
        let credentials = self.secret.iter().flat_map(|secret| credential_variables(secret));
        let get = |path| json!({"port": HEALTH_PORT, "path": path});
        json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": COMMAND,
            "env": Vec::from_iter([memory].into_iter().chain(credentials)),
            "ports": [{"name": "tls-runner", "containerPort": PORT}],
            "resources": self.resources.as_ref().map(|fitted| &fitted.resources),
            "volumeMounts": [{"name": "code", "mountPath": CODE_DIRECTORY}, {"name": "state", "mountPath": STATE_DIRECTORY}],
            "readinessProbe": {"httpGet": get(READY_PATH), "periodSeconds": 1, "timeoutSeconds": 5},
            // A restart ends the requests of every revision, so a runner that is merely slow must pass.
            "livenessProbe": {"httpGet": get(LIVE_PATH), "periodSeconds": 10, "timeoutSeconds": 10, "failureThreshold": 6},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }
}
