//! What a policy reads about its revision.

use std::{sync::Arc, time::Duration};

use ebb_sandbox::{
    Error,
    revision::{Identity, Reads, Responses, Source, Usage},
};

use crate::components::{FAULTY, observation};

struct Shop;

impl Source for Shop {
    fn identity(&self) -> Identity {
        Identity { name: "shop-1".into(), namespace: "team".into(), service: Some("shop".into()), labels: Vec::new() }
    }

    fn responses(&self, seconds: u32) -> Responses {
        let mut measured = ebb_responses::Responses::default();
        measured.record(Duration::from_millis(400), Some(Duration::from_millis(103)), Some(503));
        Responses::new(seconds, &measured)
    }

    fn usage(&self) -> Usage {
        unreachable!("the policy does not read it")
    }
}

fn decide(parameters: &[(&str, &str)], source: Arc<dyn Source>) -> (Result<String, Error>, Reads) {
    let mut reads = Reads::default();
    let answer = FAULTY.decide_for(&observation("autoscaling.ebb.dev", parameters), source, &mut reads);
    (answer.map(|decision| decision.expect("no refusal").reason), reads)
}

#[test]
fn what_a_call_has_read_replays_it() {
    let (reason, reads) = decide(&[("misbehave", "read-revision")], Arc::new(Shop));
    assert_eq!(reason.as_deref(), Ok("team/shop-1 of shop: 0 succeeded, 1 failed, p95 500 ms"));
    assert_eq!(decide(&[("misbehave", "read-revision")], Arc::new(reads.clone())), (reason, reads));
}

#[test]
fn nothing_is_asked_for_a_policy_that_reads_nothing() {
    assert_eq!(decide(&[], Arc::new(Shop)), (Ok("as requested".into()), Reads::default()));
}

#[test]
fn too_long_a_time_is_named() {
    let (reason, reads) = decide(&[("misbehave", "read-revision"), ("subject", "301")], Arc::new(Shop));
    let message = reason.unwrap_err().to_string();
    assert!(message.contains("301 seconds of responses, and may ask for 1 to 300"), "{message}");
    assert_eq!(reads.identity, Some(Shop.identity()));
}
