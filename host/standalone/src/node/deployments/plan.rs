//! Which pods a Deployment gains and loses, with no I/O.

use std::{cmp::Reverse, sync::Arc};

use ebb_api::{keys, pod::Pod};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::{Value, json};

pub const TEMPLATE_HASH: &str = "pod-template-hash";

#[derive(Debug, PartialEq)]
pub enum Plan {
    CreatePod,
    /// Deletes the pods with these names, and sets the Deployment's status.
    Update {
        deletions: Vec<String>,
        status: Value,
    },
}

/// `hash` is that of the Deployment's template. A ready pod of an older template stays until a new one is ready.
pub fn plan(deployment: &Deployment, hash: &str, mut pods: Vec<Arc<Pod>>) -> Plan {
    let wanted = usize::try_from(deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)).unwrap_or(0);
    let is_owned =
        |pod: &Pod| pod.owner_references().iter().any(|owner| Some(&owner.uid) == deployment.metadata.uid.as_ref());
    pods.retain(|pod| !pod.is_terminating() && is_owned(pod));
    // The pods to keep come first.
    pods.sort_by_key(|pod| {
        let cost: i64 = pod.annotations().get(keys::POD_DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        (!pod.is_ready(), Reverse(cost), pod.creation_timestamp())
    });
    let (current, outdated): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.labels().get(TEMPLATE_HASH).is_some_and(|label| label == hash));
    if current.len() < wanted {
        return Plan::CreatePod;
    }
    let ready = |pods: &[&Arc<Pod>]| pods.iter().filter(|pod| pod.is_ready()).count();
    let still_needed = wanted.saturating_sub(ready(&current)).min(ready(&outdated));
    let deletions = current.iter().skip(wanted).chain(outdated.iter().skip(still_needed));
    let ready = ready(&current) + ready(&outdated);
    let status = json!({
        "observedGeneration": deployment.metadata.generation,
        "replicas": pods.len(),
        "updatedReplicas": current.len(),
        "readyReplicas": ready,
        "availableReplicas": ready,
    });
    Plan::Update { deletions: deletions.map(|pod| pod.name_any()).collect(), status }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of `description` is a property. Pods are named by their index, and the first is the oldest.
    fn pod((index, description): (usize, &&str)) -> Arc<Pod> {
        let pick = |word, yes: &str, no: Value| if description.contains(word) { json!(yes) } else { no };
        let owner = pick("foreign", "other", json!("own"));
        let metadata = json!({
            "name": index.to_string(),
            "creationTimestamp": format!("2027-01-01T00:00:0{index}Z"),
            "deletionTimestamp": pick("deleted", "2027-01-02T00:00:00Z", Value::Null),
            "labels": {TEMPLATE_HASH: pick("outdated", "old", json!("new"))},
            "annotations": {keys::POD_DELETION_COST: pick("busy", "1", json!("0"))},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "uid": owner}],
        });
        let status = json!({"conditions": [{"type": "Ready", "status": pick("ready", "True", json!("False"))}]});
        Arc::new(serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap())
    }

    #[test]
    fn pods_are_created_and_deleted_as_a_replica_set_would() {
        let update = |deletions: &[&str], [replicas, updated, ready]: [u32; 3]| Plan::Update {
            deletions: deletions.iter().map(ToString::to_string).collect(),
            status: json!({
                "observedGeneration": 3,
                "replicas": replicas,
                "updatedReplicas": updated,
                "readyReplicas": ready,
                "availableReplicas": ready,
            }),
        };
        for (replicas, pods, expected) in [
            (0, &[][..], update(&[], [0, 0, 0])),
            (2, &["ready"], Plan::CreatePod),
            (1, &["ready deleted", "ready foreign", "ready outdated"], Plan::CreatePod),
            (2, &["ready", "starting"], update(&[], [2, 2, 1])),
            (1, &["ready", "ready"], update(&["1"], [2, 2, 2])),
            (1, &["starting", "ready"], update(&["0"], [2, 2, 1])),
            (1, &["ready", "ready busy"], update(&["0"], [2, 2, 2])),
            (1, &["ready outdated", "starting"], update(&[], [2, 1, 1])),
            (1, &["starting outdated", "starting"], update(&["0"], [2, 1, 0])),
            (2, &["ready outdated", "ready outdated", "ready", "starting"], update(&["1"], [4, 2, 3])),
            (0, &["ready outdated", "ready", "ready foreign"], update(&["1", "0"], [2, 1, 2])),
        ] {
            let deployment = json!({"metadata": {"uid": "own", "generation": 3}, "spec": {"replicas": replicas}});
            let deployment = serde_json::from_value(deployment).unwrap();
            let planned = plan(&deployment, "new", pods.iter().enumerate().map(pod).collect());
            assert_eq!(planned, expected, "{replicas} wanted of {pods:?}");
        }
    }
}
