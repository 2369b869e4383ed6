//! What the runners are told, and what their reports add up to.

mod fixture;
mod transport;

use std::time::Duration;

use ebb_kube::Key;
use ebb_link::runner::{LoadState::*, MAX_ASSIGNMENT_BYTES, RevisionUsage, ToController, Usage};
use ebb_testing::settle;
use serde_json::json;

use self::fixture::{Fixture, NAMESPACE, print, report};
use crate::RunnerSession;

fn sent(session: &RunnerSession) -> String {
    Vec::from_iter(session.take_messages().map(|message| print(&message))).join(", ")
}

fn usage(busy: f32) -> ToController {
    ToController::Usage(Usage { busy, memory: 0.0 })
}

#[tokio::test(start_paused = true)]
async fn runner_is_told_only_the_latest_of_what_has_changed() {
    let test = Fixture::new().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| test.revision(name, true));
    test.assign(&a, "1");
    let session = test.runners.open_session(&test.pod("one", true));
    assert_eq!(sent(&session), "retain a, assign a 1, idle a");

    test.assign(&a, "1");
    assert_eq!(sent(&session), "");
    test.scale("a", 2);
    assert_eq!(sent(&session), "active a");
    test.scale("a", 3);
    assert_eq!(sent(&session), "");

    for version in ["1", "2", "3"] {
        test.assign(&b, version);
        test.assign(&c, version);
    }
    ["a", "c"].iter().for_each(|name| test.runners.remove(&Key::new(NAMESPACE, *name)));
    assert_eq!(sent(&session), "remove a, assign b 3, idle b");
    assert_eq!((test.runners.load(NAMESPACE).revisions, test.runners.load(NAMESPACE).instances), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn new_leader_retains_each_shared_revision_until_it_is_reconciled() {
    let test = Fixture::new().await;
    let [assigned, ..] = ["assigned", "deleted", "moved", "unresolved"].map(|name| test.revision(name, true));
    test.revision("own-pods", false);
    settle().await;
    test.runners.reset();
    let session = test.runners.open_session(&test.pod("one", true));
    assert!(sent(&session).starts_with("retain assigned deleted moved unresolved, idle"));

    test.assign(&assigned, "1");
    test.api.remove("Revision", "deleted");
    test.revision("moved", false);
    settle().await;
    for name in ["assigned", "deleted", "moved", "own-pods", "unresolved", "unresolved"] {
        test.runners.reconciled(&Key::new(NAMESPACE, name));
    }
    assert_eq!(
        sent(&session),
        "assign assigned 1, idle assigned, remove deleted, remove moved, keep unresolved, idle unresolved"
    );
}

#[tokio::test(start_paused = true)]
async fn revision_that_is_made_again_replaces_the_earlier_one() {
    let test = Fixture::new().await;
    let mut revision = test.revision("a", true);
    test.assign(&revision, "1");
    let session = test.runners.open_session(&test.pod("one", true));
    session.receive(report("a", Ready));
    sent(&session);
    revision.metadata.uid = Some("a2".into());
    test.assign(&revision, "1");
    assert_eq!(sent(&session), "remove a, assign a2 1, idle a2");
    assert!(!test.runners.is_served(&revision));
}

#[tokio::test(start_paused = true)]
async fn revision_is_ready_once_every_ready_runner_has_it() {
    let test = Fixture::new().await;
    let revision = test.revision("a", true);
    test.assign(&revision, "1");
    let now = || (test.runners.state(&revision), test.runners.is_served(&revision), test.take_events());
    let retrying = || Retrying { message: "no such image".into() };
    assert_eq!(now(), (None, false, "runners".into()));

    let one = test.runners.open_session(&test.pod("one", false));
    one.receive(usage(0.0));
    assert_eq!(now(), (Some(Loading), false, "loading a".into()));
    one.receive(report("a", retrying()));
    assert_eq!(now(), (Some(retrying()), false, "loading a".into()));
    one.receive(report("a", Ready));
    assert_eq!(now(), (Some(Ready), true, "loading a, activity a".into()), "its siblings may take long");
    test.pod("one", true);
    assert_eq!(now(), (Some(Ready), true, String::new()));

    let two = test.runners.open_session(&test.pod("two", false));
    two.receive(report("a", retrying()));
    two.receive(usage(0.0));
    assert_eq!(now(), (Some(Ready), true, String::new()), "a runner that is starting does not count");
    test.pod("two", true);
    assert_eq!(now(), (Some(retrying()), true, "loading a".into()));

    drop((two, one));
    assert_eq!((now().0, now().1), (None, true), "the proxies may still reach the runners");
    ["one", "two"].iter().for_each(|name| drop(test.pod(name, false)));
    assert_eq!(now(), (None, false, "activity a".into()));
}

#[tokio::test(start_paused = true)]
async fn new_runner_is_told_what_another_serves_and_when_that_ends() {
    let test = Fixture::new().await;
    let [a, b] = ["a", "b"].map(|name| test.revision(name, true));
    test.assign(&a, "1");
    test.assign(&b, "1000");
    assert_eq!(test.runners.bytes_besides(&a), test.runners.bytes_besides(&b) + 3);
    let old = test.runners.open_session(&test.pod("old", true));
    old.receive(report("a", Ready));
    let new = test.runners.open_session(&test.pod("new", false));
    assert!(sent(&new).starts_with("retain a b (served a), assign a"));
    drop(old);
    test.pod("old", false);
    assert_eq!(sent(&new), "unserved a");
}

#[tokio::test(start_paused = true)]
async fn new_leader_takes_a_ready_revision_as_served_until_the_runners_say_otherwise() {
    let test = Fixture::new().await;
    let (revision, pod) = (test.revision("a", true), test.pod("one", true));
    let ready = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
    test.api.patch("Revision", "a", json!({"status": ready}));
    settle().await;
    test.runners.reset();
    let session = test.runners.open_session(&pod);
    assert_eq!((test.runners.state(&revision), test.runners.is_served(&revision)), (None, true));
    session.receive(usage(0.0));
    assert_eq!((test.runners.state(&revision), test.runners.is_served(&revision)), (Some(Loading), false));
}

#[tokio::test(start_paused = true)]
async fn runner_speaks_only_of_its_own_revisions_and_within_bounds() {
    let test = Fixture::new().await;
    let (own, mut other) = (test.revision("own", true), test.revision("other", true));
    other.metadata.namespace = Some("elsewhere".into());
    [&own, &other].iter().for_each(|revision| test.assign(revision, "1"));
    let session = test.runners.open_session(&test.pod("one", true));
    test.take_events();
    session.receive(report("other", Ready));
    assert_eq!((test.runners.state(&other), test.take_events()), (None, String::new()));

    session.receive(report("own", Invalid { message: "é".repeat(9000) }));
    assert_eq!(test.runners.state(&own), Some(Invalid { message: "é".repeat(2000) }));
    (0..1000).for_each(|_| session.receive(usage(7.0)));
    assert_eq!(test.runners.load(NAMESPACE).usage, [[Usage { busy: 1.0, memory: 0.0 }; crate::USAGE_REPORTS]]);
    test.pod("two", true);
    assert_eq!(test.runners.load(NAMESPACE).usage, [[]], "the load is spread anew");
}

#[tokio::test(start_paused = true)]
async fn assignment_that_no_runner_would_read_is_not_sent() {
    let test = Fixture::new().await;
    let revision = test.revision("a", true);
    test.assign(&revision, &"x".repeat(MAX_ASSIGNMENT_BYTES));
    test.runners.reconciled(&Key::of(&revision));
    let session = test.runners.open_session(&test.pod("one", true));
    assert_eq!(sent(&session), "retain a, keep a, idle a");
    assert!(matches!(test.runners.state(&revision), Some(Invalid { message }) if message.contains("16 MiB")));
    test.assign(&revision, "1");
    assert_eq!((sent(&session), test.runners.state(&revision)), ("assign a 1, idle a".into(), None));
}

#[tokio::test(start_paused = true)]
async fn usage_is_the_sum_over_all_runners_or_unknown() {
    let test = Fixture::new().await;
    let revision = test.revision("a", true);
    test.assign(&revision, "1");
    let sessions = ["one", "two"].map(|name| test.runners.open_session(&test.pod(name, true)));
    for session in &sessions {
        assert!(!sent(session).contains("measure"));
        session.receive(report("a", Ready));
        session.receive(usage(0.0));
    }
    let answer = |runner: usize, cpu_cores| {
        let usage = RevisionUsage { cpu_cores, memory_bytes: 10 };
        sessions[runner].receive(ToController::Measured { revision_uid: "a".into(), usage });
    };
    answer(0, 1.0);
    assert_eq!(test.runners.measure(&revision), None);
    assert_eq!(sessions.each_ref().map(sent), ["measure a"; 2]);

    answer(0, 0.5);
    tokio::time::sleep(Duration::from_secs(2)).await;
    answer(1, -7.0);
    let sum = RevisionUsage { cpu_cores: 0.5, memory_bytes: 20 };
    assert_eq!(test.runners.measure(&revision), Some((Duration::from_secs(2), sum)));

    (0..2).for_each(|runner| answer(runner, 1.0));
    test.pod("unlinked", true);
    assert_eq!(test.runners.measure(&revision), None);
}
