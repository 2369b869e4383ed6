//! What becomes of a Job that gets no pod. Jobs that run are tested with the binary.

use ebb_kube::Tasks;
use ebb_testing::{FakeApi, settle};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;
use crate::{data_dir::DataDir, node::Options};

/// The writes for a valid Job that has had this merge patch, and its first condition. The API refuses every pod.
async fn reconcile(patch: &Value) -> (Vec<String>, Value) {
    let (api, folder, mut tasks) = (FakeApi::new(), tempfile::tempdir().unwrap(), Tasks::default());
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "step", "image": "tool"}]});
    let mut job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"namespace": "team", "name": "build"},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    });
    json_patch::merge(&mut job, patch);
    api.put(job);
    api.refuse("create Pod", 403, "no room");

    let (changes, address) = (watch::channel(()).1, ([127, 0, 0, 1], 0).into());
    let options = Options {
        client: api.client(),
        data_dir: DataDir::open(&folder.path().join("data")).unwrap(),
        logs: Arc::default(),
        config_maps_changed: changes.clone(),
        secrets_changed: changes,
        cluster_domain: "cluster.local".into(),
        proxy_address: address,
        link_address: address,
        authority: ebb_link::Authority::generate(std::time::UNIX_EPOCH).unwrap().into(),
    };
    let (context, jobs) = (Arc::new(Context::new(options).unwrap()), ebb_kube::CachedApi::all_of(&api.client()));
    subscribe(&jobs, context.clone(), Arc::new(Pods::new(context)));
    jobs.start(&mut tasks).await;
    settle().await;
    (api.take_summary(), api.get("Job", "build")["status"]["conditions"][0].clone())
}

#[tokio::test(start_paused = true)]
async fn a_job_is_tried_once_and_never_after_its_end() {
    let ended = |kind| json!({"status": {"conditions": [{"type": kind, "status": "True", "reason": "Earlier"}]}});
    for (patch, writes, reason) in [
        (json!({}), &["create Pod build-", "status Job build"][..], json!("FailedCreate")),
        (json!({"spec": {"parallelism": 2}}), &["status Job build"], json!(UNSUPPORTED)),
        (json!({"spec": {"template": {"spec": {"hostUsers": false}}}}), &["status Job build"], json!(UNSUPPORTED)),
        (json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}), &[], Value::Null),
        (ended("Complete"), &[], json!("Earlier")),
        (ended("Failed"), &[], json!("Earlier")),
    ] {
        let (written, condition) = reconcile(&patch).await;
        assert_eq!(written, writes, "{patch}");
        assert_eq!(condition["reason"], reason, "{patch}");
    }
}
