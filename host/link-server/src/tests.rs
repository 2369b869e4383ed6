//! What the proxies are sent as helpers report and pods come and go.

use std::{net::IpAddr, sync::Arc, time::Duration};

use ebb_api::{SYSTEM_NAMESPACE, keys};
use ebb_kube::{Cluster, Key, Tasks};
use ebb_link::{
    InstanceState::{self, Ready, Stopping, Unknown},
    proxy::{FromProxy, ToProxy},
    standby::Order,
};
use ebb_testing::{FakeApi, settle};
use serde_json::json;
use tokio::{sync::mpsc::UnboundedReceiver, time::timeout};

use crate::{LinkServer, ProxySession, pods::HelperIdentity};

struct Fixture {
    api: FakeApi,
    links: Arc<LinkServer>,
    helper: HelperIdentity,
    _cluster: (Arc<Cluster>, Tasks),
}

/// One pod of an app, and the ready proxies `one` and `two`.
async fn fixture() -> Fixture {
    let (api, address) = (FakeApi::new(), IpAddr::from([10, 0, 0, 1]));
    let labels = json!({keys::REVISION: "app", keys::REVISION_UID: "revision"});
    let metadata = json!({"namespace": "team", "name": "app", "labels": labels});
    api.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    let cluster = api.cluster().await;
    for name in ["one", "two"] {
        let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": name, "labels": {keys::COMPONENT: "proxy"}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        cluster.0.system_pods.insert(serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap());
    }
    let helper =
        HelperIdentity { pod: Key::new("team", "app"), revision_uid: "revision".into(), address, source: address };
    Fixture { api, links: LinkServer::new(&cluster.0), helper, _cluster: cluster }
}

fn take_states(messages: &mut UnboundedReceiver<ToProxy>) -> Vec<InstanceState> {
    let states = std::iter::from_fn(|| messages.try_recv().ok()).filter_map(|message| match message {
        ToProxy::Instance(announcement) => Some(announcement.instance.state),
        _ => None,
    });
    states.collect()
}

#[tokio::test(start_paused = true)]
async fn announcement_outlasts_an_older_session_but_not_its_pod() {
    let Fixture { api, links, helper, _cluster } = fixture().await;
    let instance = links.announce(1, &helper, Ready).unwrap().instance.id;
    let (_proxy, mut messages) = ProxySession::open(&links, "one");
    links.announce(2, &helper, Ready).unwrap();
    links.withdraw(&instance, Some(1));
    assert_eq!(take_states(&mut messages), [Ready]);

    api.remove("Pod", "app");
    settle().await;
    assert!(links.announce(2, &helper, Ready).is_err());
    assert_eq!(take_states(&mut messages), [Unknown]);
}

#[tokio::test(start_paused = true)]
async fn instance_is_drained_once_every_ready_proxy_is_linked_and_has_said_so() {
    let Fixture { links, helper, _cluster, .. } = fixture().await;
    let instance = links.announce(1, &helper, Stopping).unwrap().instance.id;
    let (one, _) = ProxySession::open(&links, "one");
    one.receive(FromProxy::Drained { instance: instance.clone() });
    assert!(!links.is_drained(&instance), "the other proxy has no link");
    let (two, _) = ProxySession::open(&links, "two");
    assert!(!links.is_drained(&instance), "the other proxy has not reported");
    two.receive(FromProxy::Drained { instance: instance.clone() });
    assert!(links.is_drained(&instance));
}

#[tokio::test(start_paused = true)]
async fn new_controller_waits_for_each_proxy_that_takes_requests_while_another_controller_serves() {
    let Fixture { links, _cluster: (cluster, _tasks), .. } = fixture().await;
    let put = |name: &str, component: &str, deleted: Option<&str>| {
        let metadata = json!({
            "namespace": SYSTEM_NAMESPACE, "name": name, "labels": {keys::COMPONENT: component},
            "resourceVersion": "9", "deletionTimestamp": deleted, "deletionGracePeriodSeconds": 600,
        });
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        cluster.system_pods.insert(serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap());
    };
    let awaited_at = |time: &str| links.awaited_proxy("new", format!("2026-01-01T{time}Z").parse().unwrap());
    let _one = ProxySession::open(&links, "one");
    put("new", "controller", None);
    assert_eq!(awaited_at("12:00:00"), None, "nobody else serves the proxies");
    put("old", "controller", None);
    assert_eq!(awaited_at("12:00:00").as_deref(), Some("two"));
    let _two = ProxySession::open(&links, "two");
    assert_eq!(awaited_at("12:00:00"), None);
    put("stopping", "proxy", Some("2026-01-01T12:10:00Z"));
    assert_eq!([awaited_at("12:01:15").as_deref(), awaited_at("12:01:25").as_deref()], [Some("stopping"), None]);
}

#[tokio::test(start_paused = true)]
async fn order_follows_the_autoscalers_status_and_a_pod_that_is_about_to_go_gets_none() {
    let Fixture { api, links, _cluster, .. } = fixture().await;
    let (revision, time) = (Key::new("team", "app"), "1970-01-01T00:00:01.000000Z");
    let mut changes = links.orders.subscribe(&revision);
    for (status, order) in [
        (json!({"desiredScale": 1}), Some(Order::Wake)),
        (
            json!({"desiredScale": 0, "standby": {"mode": "stopped", "since": time, "until": time}}),
            Some(Order::Sleep { since: 1_000_000 }),
        ),
        (json!({"desiredScale": 0}), None),
    ] {
        let (version, metadata) =
            ("autoscaling.internal.knative.dev/v1alpha1", json!({"namespace": "team", "name": "app"}));
        api.put(
            json!({"apiVersion": version, "kind": "PodAutoscaler", "metadata": metadata, "spec": {}, "status": status}),
        );
        timeout(Duration::from_secs(1), changes.changed()).await.unwrap().unwrap();
        assert_eq!(links.orders.get(&revision), order);
    }
}
