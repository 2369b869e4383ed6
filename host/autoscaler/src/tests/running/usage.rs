//! A policy that reads what its pods use. It leaves what it has read as its state.

use std::sync::Arc;

use ebb_api::pod::Pod;
use ebb_kube::usage::{ContainerUsage, Cpu, Report, UsageMeter};
use ebb_link::runner::{FromController, LoadState, RevisionUsage, ToController};
use ebb_testing::{START, settle};
use futures::future::BoxFuture;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde_json::{from_value, json};
use tokio::time::Instant;

use super::harness::{Harness, install_faulty};
use crate::tests::objects::NAMESPACE;

const READER: &str = "class=faulty misbehave=read-usage pods=2";

struct Meter {
    started: Instant,
    /// The number of pods in each round that had any.
    rounds: Mutex<Vec<usize>>,
    error: Mutex<Option<String>>,
}

impl UsageMeter for Meter {
    fn measure<'a>(&'a self, pods: &'a [Arc<Pod>], report: Report<'a>) -> BoxFuture<'a, ()> {
        self.rounds.lock().extend(Some(pods.len()).filter(|count| *count > 0));
        let elapsed = self.started.elapsed();
        let (time, cpu) = (START + elapsed, Cpu::Total(elapsed / 4));
        let containers = ["user-container", "ebb-pod"].map(|name| ContainerUsage {
            name: name.into(),
            time,
            cpu,
            memory_bytes: 100,
        });
        pods.iter().for_each(|pod| report(pod, self.error.lock().clone().map_or(Ok(containers.to_vec()), Err)));
        Box::pin(async {})
    }
}

async fn start(annotations: &str) -> (Harness, Arc<Meter>) {
    let meter = Arc::new(Meter { started: Instant::now(), rounds: Mutex::default(), error: Mutex::default() });
    let test = Harness::start_with(annotations, |api, environment| {
        install_faulty(api);
        environment.capabilities.usage_meter = meter.clone();
    });
    (test.await, meter)
}

fn seen(test: &Harness) -> String {
    String::from_utf8(from_value::<ByteString>(test.status()["state"].take()).unwrap().0).unwrap()
}

/// The rounds of the next 20 seconds.
async fn rounds(test: &mut Harness, meter: &Meter) -> Vec<usize> {
    meter.rounds.lock().clear();
    test.run_for(20).await;
    meter.rounds.lock().clone()
}

#[tokio::test(start_paused = true)]
async fn idle_policy_sees_its_pods_which_are_measured_only_while_it_reads() {
    let (mut test, meter) = start("class=faulty pods=2").await;
    assert!(rounds(&mut test, &meter).await.is_empty());

    test.annotate("misbehave=read-usage shadow=faulty shadow.misbehave=read-usage").await;
    assert_eq!(rounds(&mut test, &meter).await, [2; 4]);
    assert_eq!(seen(&test), "None None\n0 0.25 100\n1 0.25 100");
    test.annotate("pods=1").await;
    test.run_for(10).await;
    assert_eq!(seen(&test), "None None\n0 0.25 100");

    test.annotate("shadow- shadow.misbehave- misbehave-").await;
    test.run_for(300).await;
    assert!(rounds(&mut test, &meter).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn failure_is_reported_while_the_live_policy_misses_a_figure() {
    let (mut test, meter) = start(READER).await;
    test.run_for(20).await;
    *meter.error.lock() = Some("it is down".into());
    test.run_for(30).await;
    assert_eq!((seen(&test).lines().count(), test.condition("PolicyHealthy")), (3, String::new()));
    test.run_for(30).await;
    let expected = "MetricUnavailable: The policy decides without the usage of 0: it is down";
    assert_eq!((&*seen(&test), &*test.condition("PolicyHealthy")), ("None None", expected));
    test.assert_event(expected);

    *meter.error.lock() = None;
    test.run_for(15).await;
    assert_eq!((seen(&test).lines().count(), test.condition("PolicyHealthy")), (3, String::new()));

    *meter.error.lock() = Some("it is down".into());
    test.run_for(60).await;
    test.annotate("class=kpa min-scale=2 misbehave- pods-").await;
    assert_eq!(test.condition("PolicyHealthy"), "");
    assert!(rounds(&mut test, &meter).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn recording_measures_while_it_lasts_and_blames_no_policy() {
    let until = START + std::time::Duration::from_secs(30);
    let (mut test, meter) = start(&format!("min-scale=1 record-until={until}")).await;
    *meter.error.lock() = Some("it is down".into());
    assert!(!rounds(&mut test, &meter).await.is_empty());
    assert_eq!(test.condition("PolicyHealthy"), "");
    test.run_for(10).await;
    assert!(rounds(&mut test, &meter).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn instances_in_a_runner_get_equal_parts() {
    let (mut test, meter) = start(READER).await;
    test.api.patch("Revision", "app", json!({"status": {"isolation": "shared"}}));
    settle().await;
    let (runners, pod) = (&test.context.links.runners, json!({"metadata": {"namespace": NAMESPACE, "uid": "runner"}}));
    runners.reset();
    let session = runners.open_session(&from_value(pod).unwrap());
    session.receive(ToController::Revision { revision_uid: "revision-app".into(), state: LoadState::Ready });
    meter.rounds.lock().clear();
    for _ in 0..20 {
        test.run_for(1).await;
        for message in session.take_messages() {
            if let FromController::Measure { revision_uid } = &*message {
                let usage = RevisionUsage { cpu_cores: 1.5, memory_bytes: 100 };
                session.receive(ToController::Measured { revision_uid: revision_uid.clone(), usage });
            }
        }
    }
    assert_eq!(seen(&test), "None None\napp-0 0.75 50\napp-1 0.75 50");
    assert!(meter.rounds.lock().is_empty());
}
