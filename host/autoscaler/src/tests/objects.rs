//! The objects of the Revision `app`, which a Route has used since `START`. Its progress deadline is 100 s.

use ebb_api::keys;
use ebb_testing::START;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "team";

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let labels = json!({keys::REVISION: "app", keys::REVISION_UID: "revision-app"});
    let owner =
        json!({"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "name": "app", "uid": "revision-app"});
    json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {
            "namespace": NAMESPACE, "name": name, "uid": format!("{}-{name}", kind.to_lowercase()), "generation": 1,
            "creationTimestamp": START, "labels": labels, "annotations": {}, "ownerReferences": [owner],
        },
    })
}

pub fn revision() -> Value {
    let mut revision = object("serving.knative.dev/v1", "Revision", "app");
    let metadata = &mut revision["metadata"];
    metadata["ownerReferences"] = json!([]);
    metadata["labels"] = json!({keys::SERVICE: "shop", keys::CONFIGURATION: "shop", keys::ROUTING_STATE: "active"});
    metadata["annotations"] = json!({keys::PROGRESS_DEADLINE.preferred(): "100s"});
    revision["spec"] = json!({"containers": [{"name": "user-container", "image": "app"}]});
    revision
}

pub fn autoscaler() -> Value {
    let mut autoscaler = object("autoscaling.internal.knative.dev/v1alpha1", "PodAutoscaler", "app");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app-deployment"});
    autoscaler["spec"] = json!({"scaleTargetRef": target, "reachability": "Reachable"});
    autoscaler
}

pub fn deployment(replicas: u32) -> Value {
    let mut deployment = object("apps/v1", "Deployment", "app-deployment");
    deployment["spec"] = json!({"replicas": replicas, "selector": {}, "template": {}});
    deployment
}

/// Its uid is `pod-NUMBER`.
pub fn ready_pod(number: usize) -> Value {
    let mut pod = object("v1", "Pod", &number.to_string());
    pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    pod
}

/// From words such as `min-scale=2 shadow-`, of which the second removes an annotation, as a JSON merge patch.
pub fn scaling_annotations(words: &str) -> Value {
    let entry = |word: &str| match word.split_once('=') {
        Some((name, value)) => (format!("autoscaling.ebb.dev/{name}"), json!(value)),
        None => (format!("autoscaling.ebb.dev/{}", word.trim_end_matches('-')), Value::Null),
    };
    Value::Object(words.split_whitespace().map(entry).collect())
}
