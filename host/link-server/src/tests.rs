//! What the proxies are sent as helpers report, pods come and go, and policies read responses.

use std::{net::IpAddr, sync::Arc, time::Duration};

use ebb_api::{SYSTEM_NAMESPACE, keys};
use ebb_kube::{Cluster, Key, Tasks};
use ebb_link::{
    InstanceState::{self, Ready, Stopping, Unknown},
    proxy::{FromProxy, MeasuredResponses, ToProxy},
    standby::Order,
};
use ebb_responses::Responses;
use ebb_testing::{FakeApi, settle};
use serde_json::json;
use tokio::{sync::mpsc::UnboundedReceiver, time::timeout};

use crate::{LinkServer, ProxySession, ResponseSubscription, pods::HelperIdentity};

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

#[tokio::test(start_paused = true)]
async fn every_proxy_measures_from_the_first_subscription_to_the_end_of_the_last() {
    let Fixture { links, _cluster, .. } = fixture().await;
    let take = |messages: &mut UnboundedReceiver<_>| Vec::from_iter(std::iter::from_fn(|| messages.try_recv().ok()));
    let order = |wanted| ToProxy::Measure { namespace: "team".into(), revision: "app".into(), wanted };
    let (_early, mut to_early) = ProxySession::open(&links, "one");
    let [live, shadow] = [(); 2].map(|()| ResponseSubscription::new(&links, &Key::new("team", "app")));
    let (_late, mut to_late) = ProxySession::open(&links, "two");
    drop(live);
    assert_eq!([take(&mut to_early), take(&mut to_late)], [[order(true)], [order(true)]]);
    drop(shadow);
    assert_eq!([take(&mut to_early), take(&mut to_late)], [[order(false)], [order(false)]]);
    assert_eq!(take(&mut ProxySession::open(&links, "three").1), []);
}

#[tokio::test(start_paused = true)]
async fn response_counts_once_though_reports_are_late_or_their_proxy_goes() {
    let Fixture { links, _cluster, .. } = fixture().await;
    let [one, two] = ["one", "two"].map(|name| ProxySession::open(&links, name).0);
    let report = |proxy: &ProxySession| {
        let mut responses = Responses::default();
        responses.record(Duration::ZERO, None, Some(200));
        let revisions = vec![MeasuredResponses { namespace: "team".into(), revision: "app".into(), responses }];
        proxy.receive(FromProxy::Responses { revisions });
    };
    report(&one);
    let subscription = ResponseSubscription::new(&links, &Key::new("team", "app"));
    let after = |ticks, seconds| {
        (0..ticks).for_each(|_| links.end_second());
        let (covered, responses) = subscription.recent(seconds);
        (covered, responses.total.count())
    };
    report(&one);
    assert_eq!([after(0, 60), after(1, 60), after(1, 60), after(2, 60)], [(0, 0), (0, 0), (1, 1), (3, 1)]);
    [&one, &one, &two].into_iter().for_each(report);
    drop(two);
    assert_eq!([after(1, 60), after(0, 1), after(1, 1)], [(4, 4), (1, 3), (1, 0)]);
    assert_eq!([after(298, 300), after(1, 300)], [(300, 3), (300, 0)]);
}
