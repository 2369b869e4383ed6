//! The default policy.

use ebb_kube::Key;
use ebb_testing::{START, settle};
use serde_json::json;

use super::harness::Harness;
use crate::tests::objects::NAMESPACE;

#[tokio::test(start_paused = true)]
async fn idle_revision_goes_to_zero_and_a_request_wakes_it_at_once() {
    let mut test = Harness::start("window=6s").await;
    assert_eq!(test.replicas(), 1);
    test.run_for(12).await;
    assert_eq!(test.replicas(), 0);
    assert!(test.condition("Active").starts_with("NoTraffic"));

    test.api.take_writes();
    test.queue(1).await;
    assert_eq!(test.api.take_summary(), ["patch Deployment app-deployment", "status PodAutoscaler app"]);
    assert_eq!((test.replicas(), &test.status()["queued"]), (1, &json!(1)));
}

#[tokio::test(start_paused = true)]
async fn delays_keep_an_idle_pod() {
    for delay in ["scale-down-delay", "scale-to-zero-pod-retention-period"] {
        let mut test = Harness::start(&format!("window=6s {delay}=30s")).await;
        test.hold(1);
        test.run_for(2).await;
        test.hold(0);
        test.run_for(28).await;
        assert_eq!(test.replicas(), 1, "{delay}");
        test.run_for(15).await;
        assert_eq!(test.replicas(), 0, "{delay}");
    }
}

/// No event marks load that only grows or shrinks, so here a batch must notice.
#[tokio::test(start_paused = true)]
async fn steady_load_causes_no_write_and_a_change_of_it_scales_out_and_back() {
    let mut test = Harness::start("window=6s min-scale=1 max-scale=3 target=2").await;
    test.hold(1);
    test.run_for(10).await;
    test.api.take_writes();
    test.run_for(30).await;
    assert_eq!(test.api.take_summary(), [""; 0]);

    test.hold(10);
    test.run_for(4).await;
    assert_eq!(
        json!([test.replicas(), test.status()["actualScale"], test.status()["reason"]]),
        json!([3, 3, "max-scale"])
    );
    test.hold(1);
    test.run_for(30).await;
    assert_eq!(test.replicas(), 1);
}

#[tokio::test(start_paused = true)]
async fn request_rate_scales_out() {
    let mut test = Harness::start("metric=rps target=8 max-scale=2").await;
    test.hold(4);
    test.load.requests = 100.0;
    test.run_for(4).await;
    assert_eq!(test.status()["actualScale"], 2);
}

#[tokio::test(start_paused = true)]
async fn revision_starts_with_its_initial_scale() {
    let mut test = Harness::start("initial-scale=2 window=6s").await;
    test.run_for(15).await;
    test.assert_event("Scaled: From 0 to 2 pods: initial-scale");
    test.assert_event("Scaled: From 2 to ");
}

#[tokio::test(start_paused = true)]
async fn edits_to_the_bounds_and_the_config_map_take_effect() {
    let mut test = Harness::start("").await;
    test.annotate("min-scale=3").await;
    assert_eq!(test.status()["actualScale"], 3);
    test.annotate("min-scale=1 max-scale=1").await;
    assert_eq!((test.replicas(), &test.status()["actualScale"]), (1, &json!(1)));

    test.annotate("min-scale- max-scale-").await;
    test.context.cluster.config.send_modify(|config| std::sync::Arc::make_mut(config).autoscaler.min_scale = 4);
    settle().await;
    assert_eq!(test.replicas(), 4);
}

#[tokio::test(start_paused = true)]
async fn scale_down_marks_the_busy_pod_first() {
    let mut test = Harness::start("min-scale=3").await;
    test.hold(1);
    test.load.busy = vec!["pod-0".into()];
    test.run_for(2).await;
    test.api.take_writes();
    test.annotate("min-scale- max-scale=1").await;
    assert_eq!(test.api.take_summary()[..2], ["patch Pod 0", "patch Deployment app-deployment"]);
    assert_eq!(test.api.get("Pod", "0")["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"], "1");
}

#[tokio::test(start_paused = true)]
async fn pods_stay_while_a_proxy_is_not_connected() {
    let mut test = Harness::start("window=6s").await;
    test.proxy = None;
    test.run_for(30).await;
    assert_eq!(test.replicas(), 1);
    test.proxy = Some(ebb_link_server::ProxySession::open(&test.context.links, "proxy").0);
    test.run_for(4).await;
    assert_eq!(test.replicas(), 0);
}

#[tokio::test(start_paused = true)]
async fn warm_up_holds_pods_until_its_route_withdraws() {
    let mut test = Harness::start("window=6s initial-scale=0").await;
    let (context, route, revision) = (test.context.clone(), Key::new(NAMESPACE, "shop"), Key::new(NAMESPACE, "app"));
    let request = |pods, now| context.warmups.request(&route, [(revision.clone(), pods)].into(), now).as_secs();
    assert_eq!([request(2, START), request(3, ebb_testing::at(5))], [0, 5]);
    assert_eq!(context.warmups.routes_waiting_for(&revision), std::slice::from_ref(&route));
    test.run_for(30).await;
    assert_eq!(test.replicas(), 3);

    context.warmups.withdraw(&route);
    test.run_for(20).await;
    assert_eq!((test.replicas(), context.warmups.routes_waiting_for(&revision)), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn write_that_keeps_failing_is_reported_and_retried() {
    let mut test = Harness::start("").await;
    test.run_for(1).await;
    test.api.refuse("patch Deployment", 500, "etcd is down");
    test.annotate("min-scale=2").await;
    test.run_for(10).await;
    assert!(test.condition("Ready").ends_with("etcd is down"), "{:#}", test.status());
    test.api.stop_refusing();
    test.run_for(10).await;
    assert_eq!((test.replicas(), &*test.condition("Ready")), (2, ": "));
}

#[tokio::test(start_paused = true)]
async fn deleted_revision_is_left_alone() {
    let mut test = Harness::start("").await;
    test.hold(1);
    test.run_for(4).await;
    test.api.remove("Revision", "app");
    test.api.take_writes();
    test.hold(1000);
    test.run_for(10).await;
    assert_eq!(test.api.take_summary(), [""; 0]);
}
