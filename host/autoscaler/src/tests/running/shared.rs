//! A revision in the shared runner, with the default policy.

use ebb_link::runner::{LoadState, ToController};
use ebb_testing::settle;
use serde_json::json;

use super::harness::Harness;
use crate::tests::objects::NAMESPACE;

#[tokio::test(start_paused = true)]
async fn count_follows_the_load_with_no_write_but_the_status() {
    let mut test = Harness::start("window=6s target=2 max-scale=3 initial-scale=2 shadow=kpa").await;
    test.api.patch("Revision", "app", json!({"status": {"isolation": "shared"}}));
    settle().await;
    let pod = json!({"metadata": {"namespace": NAMESPACE, "uid": "runner"}});
    test.context.links.runners.reset();
    let session = test.context.links.runners.open_session(&serde_json::from_value(pod).unwrap());
    let counts = |test: &Harness| json!([test.status()["desiredScale"], test.status()["actualScale"]]);
    assert_eq!(counts(&test), json!([2, 0]));
    test.api.take_writes();

    session.receive(ToController::Revision { revision_uid: "revision-app".into(), state: LoadState::Ready });
    settle().await;
    assert_eq!(counts(&test), json!([2, 2]));
    test.run_for(20).await;
    assert_eq!(counts(&test), json!([0, 0]));

    test.hold(1);
    test.queue(0).await;
    assert_eq!(counts(&test), json!([1, 1]));
    test.hold(10);
    test.run_for(6).await;
    assert_eq!((counts(&test), &test.status()["shadow"]["desiredScale"]), (json!([3, 3]), &json!(3)));
    test.hold(0);
    test.run_for(40).await;
    assert_eq!(counts(&test), json!([0, 0]));
    let writes = test.api.take_summary();
    assert!(writes.iter().all(|write| write == "status PodAutoscaler app" || write.contains(" Event ")), "{writes:?}");
}
