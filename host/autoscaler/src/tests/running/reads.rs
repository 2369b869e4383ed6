//! A revision's responses are measured for as long as one of its policies reads them, and no longer.

use std::time::Duration;

use ebb_link::proxy::{FromProxy, MeasuredResponses, ToProxy};
use ebb_link_server::ProxySession;
use ebb_policy::{Call, Recording};
use ebb_responses::Responses;
use ebb_testing::{at, settle};
use tokio::sync::mpsc::UnboundedReceiver;

use super::harness::Harness;
use crate::tests::objects::NAMESPACE;

/// A second proxy, which reports only responses.
struct Proxy(ProxySession, UnboundedReceiver<ToProxy>);

impl Proxy {
    fn link(test: &Harness) -> Self {
        let (session, messages) = ProxySession::open(&test.context.links, "other");
        Self(session, messages)
    }

    /// Whether to measure, from each order since the last call.
    fn orders(&mut self) -> Vec<bool> {
        let orders = std::iter::from_fn(|| self.1.try_recv().ok()).filter_map(|message| match message {
            ToProxy::Measure { wanted, .. } => Some(wanted),
            _ => None,
        });
        orders.collect()
    }

    /// One request, of 503 ms in all.
    fn report(&self, status: u16) {
        let mut responses = Responses::default();
        responses.record(Duration::from_millis(3), Some(Duration::from_millis(500)), Some(status));
        let revisions = vec![MeasuredResponses { namespace: NAMESPACE.into(), revision: "app".into(), responses }];
        self.0.receive(FromProxy::Responses { revisions });
    }
}

fn recorded_call(test: &Harness) -> Call {
    serde_json::from_str::<Recording>(test.status()["recording"].as_str().unwrap()).unwrap().call.unwrap()
}

#[tokio::test(start_paused = true)]
async fn reason_of_a_policy_that_reads_stays_current_while_the_count_stays() {
    let mut test = Harness::start_with_faulty("class=faulty pods=1 misbehave=read-revision").await;
    let proxy = Proxy::link(&test);
    for count in 1..=2 {
        proxy.report(200);
        test.run_for(10).await;
        assert_eq!(test.status()["latestReason"], format!("team/app of shop: {count} succeeded, 0 failed, p95 500 ms"));
    }
    test.annotate("min-scale=2").await;
    test.run_for(10).await;
    assert!(test.status()["latestReason"].as_str().unwrap().starts_with("min-scale, over the policy's \"team/app"));
    test.annotate("misbehave-").await;
    test.run_for(10).await;
    assert!(test.status()["latestReason"].is_null());
}

#[tokio::test(start_paused = true)]
async fn measuring_lasts_through_batches_and_new_settings_until_no_policy_reads() {
    let mut test = Harness::start_with_faulty("class=faulty").await;
    let mut proxy = Proxy::link(&test);
    test.run_for(3).await;
    assert!(proxy.orders().is_empty());

    test.annotate("misbehave=read-revision").await;
    [200, 200, 503].into_iter().for_each(|status| proxy.report(status));
    test.run_for(10).await;
    test.annotate("pods=2").await;
    assert_eq!(test.status()["reason"], "team/app of shop: 2 succeeded, 1 failed, p95 500 ms");
    assert_eq!(proxy.orders(), [true]);

    test.lead().await;
    test.run_for(1).await;
    assert_eq!(proxy.orders(), [false, true]);
    test.annotate("misbehave-").await;
    assert_eq!(proxy.orders(), [false]);

    test.annotate("misbehave=read-revision").await;
    test.api.remove("Revision", "app");
    test.api.remove("PodAutoscaler", "app");
    test.run_for(2).await;
    assert_eq!(proxy.orders(), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn measuring_goes_on_while_a_policy_sleeps_at_zero() {
    let mut test = Harness::start_with_faulty("class=faulty misbehave=read-when-busy").await;
    let mut proxy = Proxy::link(&test);
    test.hold(1);
    test.run_for(3).await;
    test.hold(0);
    test.run_for(10).await;
    tokio::time::sleep(Duration::from_secs(3 * 3600)).await;
    settle().await;
    assert_eq!((test.replicas(), proxy.orders()), (0, vec![true]));
}

#[tokio::test(start_paused = true)]
async fn shadow_reads_too_and_keeps_its_responses_when_it_goes_live() {
    let mut test = Harness::start_with_faulty("min-scale=1 shadow=faulty shadow.misbehave=read-revision").await;
    let mut proxy = Proxy::link(&test);
    test.run_for(2).await;
    proxy.report(200);
    test.run_for(2).await;
    test.annotate("shadow.pods=3").await;
    let expected = "team/app of shop: 1 succeeded, 0 failed, p95 500 ms";
    assert_eq!(test.status()["shadow"]["reason"], expected);
    test.annotate("shadow- shadow.misbehave- shadow.pods- class=faulty misbehave=read-revision pods=2").await;
    assert_eq!((test.status()["reason"].as_str(), proxy.orders()), (Some(expected), vec![true]));
}

#[tokio::test(start_paused = true)]
async fn recorded_call_has_what_another_policy_would_read() {
    let mut test = Harness::start("min-scale=1").await;
    let mut proxy = Proxy::link(&test);
    test.annotate(&format!("record-until={}", at(10))).await;
    proxy.report(200);
    test.run_for(3).await;
    let reads = recorded_call(&test).revision;
    let [(60, responses)] = &reads.responses[..] else { panic!("{reads:?}") };
    assert_eq!((responses.statuses.success, responses.total.mean_ms), (1, 503.0));
    assert!((1..=2).contains(&responses.seconds) && reads.usage.is_some(), "{reads:?}");
    assert!(reads.identity.unwrap().labels.contains(&(ebb_api::keys::SERVICE.into(), "shop".into())));
    test.run_for(8).await;
    assert_eq!(proxy.orders(), [true, false]);
}
