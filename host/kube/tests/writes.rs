//! What is written for an object that ebb wants, given what the API holds.

#![cfg(test)]

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use ebb_kube::{
    Cluster, Key,
    dynamic::{Selector, Subscription, Unavailable, WatchScope},
    managed::{Desired, ManagedObjects},
    queue::Queue,
};
use ebb_testing::{FakeApi, settle};
use k8s_openapi::api::apps::v1::Deployment;
use parking_lot::Mutex;
use serde_json::{Value, json};

fn deployment(owner_uid: Option<&str>, changes: Value) -> Value {
    let owner = |uid| json!([{"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "name": "app", "uid": uid}]);
    let labels = json!({"serving.knative.dev/revision": "app", "serving.knative.dev/revisionUID": "1"});
    let mut object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": "team", "name": "app", "labels": labels, "ownerReferences": owner_uid.map(owner)},
        "spec": {"selector": {}, "template": {}, "progressDeadlineSeconds": 600},
    });
    json_patch::merge(&mut object, &changes);
    object
}

/// The reason why the child is blocked, or an empty text.
async fn apply_child(cluster: &Cluster) -> String {
    settle().await;
    let wanted: Deployment = serde_json::from_value(deployment(Some("1"), json!({}))).unwrap();
    cluster.deployments.apply_child(wanted).await.unwrap().err().unwrap_or_default().reason
}

#[tokio::test(start_paused = true)]
async fn child_is_written_only_when_a_field_of_ebbs_differs() {
    let api = FakeApi::new();
    let (cluster, _watches) = api.cluster().await;
    apply_child(&cluster).await;
    assert_eq!(api.take_summary(), ["apply Deployment app"]);
    for (change, writes) in [(json!({}), 0), (json!({"replicas": 3}), 0), (json!({"progressDeadlineSeconds": 1}), 1)] {
        api.patch("Deployment", "app", json!({"spec": change}));
        assert_eq!((apply_child(&cluster).await, api.take_writes().len()), (String::new(), writes), "{change}");
    }
    let spec = &api.get("Deployment", "app")["spec"];
    assert_eq!([&spec["replicas"], &spec["progressDeadlineSeconds"]], [3, 600]);
}

#[tokio::test(start_paused = true)]
async fn object_of_the_same_name_is_adopted_only_if_it_is_an_orphan_with_the_owners_label() {
    let unlabelled = json!({"metadata": {"labels": null}});
    for (name, found, reason, writes) in [
        ("of an earlier owner", deployment(Some("0"), json!({})), "NotOwned", &[][..]),
        ("somebody else's", deployment(None, unlabelled), "NotOwned", &[]),
        ("from a backup", deployment(None, json!({})), "", &["patch Deployment app", "apply Deployment app"]),
    ] {
        let (api, metadata) = (FakeApi::new(), json!({"namespace": "team", "name": "app", "uid": "1"}));
        let spec = json!({"containers": []});
        api.put(
            json!({"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "metadata": metadata, "spec": spec}),
        );
        api.put(found);
        let (cluster, _watches) = api.cluster().await;
        assert_eq!(apply_child(&cluster).await, reason, "{name}");
        assert_eq!(api.take_summary(), writes, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn refusal_of_a_child_becomes_a_condition() {
    let api = FakeApi::new();
    api.refuse("apply Deployment", 403, "exceeded quota");
    assert_eq!(apply_child(&api.cluster().await.0).await, "Refused");
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "team", "name": name}, "data": {"a": "b"}})
}

async fn keep_only(cluster: &Cluster, subscription: &Subscription, names: &[&str]) -> Option<String> {
    let managed = ManagedObjects { client: &cluster.client, subscription, owner: "ingress/team/app" };
    let desired = Vec::from_iter(names.iter().map(|name| Desired::whole(config_map(name))));
    let refusal = managed.apply(&desired).await.unwrap();
    managed.prune(&BTreeSet::from([("v1".into(), "ConfigMap".into())]), &desired).await.unwrap();
    settle().await;
    refusal.map(|condition| condition.reason)
}

#[tokio::test(start_paused = true)]
async fn managed_objects_are_applied_once_and_pruned_and_never_replace_anothers() {
    let api = FakeApi::new();
    api.put(config_map("theirs"));
    let (cluster, _watches) = api.cluster().await;
    let subscription = cluster.informers.subscribe(&Arc::default(), "task");
    for (names, reason, writes) in [
        (&["one", "two"][..], None, &["apply ConfigMap one", "apply ConfigMap two"][..]),
        (&["one", "two"], None, &[]),
        (&["two", "theirs"], Some("NotOwned"), &["delete ConfigMap one"]),
    ] {
        assert_eq!(keep_only(&cluster, &subscription, names).await.as_deref(), reason, "{names:?}");
        assert_eq!(api.take_summary(), writes, "{names:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn subscriber_is_queued_when_its_kind_is_installed_and_when_its_object_changes() {
    let (api, queue) = (FakeApi::new(), Arc::new(Queue::default()));
    let (cluster, _watches) = api.cluster().await;
    let (subscription, seen) = (cluster.informers.subscribe(&queue, "task"), Mutex::new(Vec::new()));
    let widget = |name, size| json!({"apiVersion": "a.dev/v1", "kind": "Widget", "metadata": {"namespace": "team", "name": name}, "size": size});
    let work = |_| async {
        let found =
            subscription.list(WatchScope::of("a.dev/v1", "Widget"), Selector::Object(Key::new("team", "own"))).await;
        seen.lock().push(found.map(|found| found.len()));
        Ok(None)
    };
    let changes = async {
        settle().await;
        api.install("a.dev/v1", "Widget");
        tokio::time::sleep(Duration::from_secs(2)).await;
        for object in [widget("own", 1), widget("other", 1), widget("own", 1), widget("own", 2)] {
            api.put(object);
            settle().await;
        }
        api.remove("Widget", "own");
        settle().await;
    };
    tokio::select! {
        () = queue.run(1, async { queue.add("task") }, work) => unreachable!(),
        () = changes => {}
    }
    let missing = Err(Unavailable::NotInstalled(WatchScope::of("a.dev/v1", "Widget")));
    assert_eq!(*seen.lock(), [missing, Ok(0), Ok(1), Ok(1), Ok(0)]);
}

#[tokio::test(start_paused = true)]
async fn system_secret_is_patched_whole_unless_another_replica_came_first() {
    let api = FakeApi::new();
    let secret = ebb_kube::secrets::SystemSecret::new(&api.client(), "own");
    let first = secret.write(None, [("old", "1".into())]).await.unwrap();
    secret.write(Some(&first), [("new", "2".into())]).await.unwrap();
    assert_eq!(api.take_summary(), ["create Secret own", "patch Secret own"]);
    assert!(secret.write(Some(&first), [("late", "3".into())]).await.is_err());
    assert_eq!(api.get("Secret", "own")["data"], json!({"new": "Mg=="}));
}
