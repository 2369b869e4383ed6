//! Reads what a policy's imports are to return, from the part `revision` of an input that was written by hand.

use std::time::Duration;

use anyhow::Context;
use ebb_sandbox::revision::{Identity, Reads, Responses, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input;

#[derive(Deserialize)]
struct Given {
    identity: Identity,
    responses: GivenResponses,
    usage: Usage,
}

#[derive(Deserialize)]
struct GivenResponses {
    seconds: u32,
    requests: Vec<Requests>,
}

/// So many requests that were alike.
#[derive(Deserialize)]
struct Requests {
    count: u16,
    queue_ms: f64,
    app_ms: f64,
    status: u16,
}

pub fn read(given: Value) -> anyhow::Result<Reads> {
    let defaults = json!({
        "identity": {"name": "hello-00001", "namespace": "default", "service": "hello", "labels": []},
        "responses": {"seconds": 60, "requests": [{"count": 1, "queue_ms": 0, "app_ms": 0, "status": 200}]},
        "usage": {
            "pods": [{"name": "", "cpu_cores": 0, "memory_bytes": 0, "age_ms": 0}],
            "cpu_request_cores": null, "memory_request_bytes": null,
        },
    });
    // In the defaults, a list's item only shows its fields.
    let [has_requests, has_pods] =
        ["/responses/requests", "/usage/pods"].map(|list| given.pointer(list).is_some_and(Value::is_array));
    let Given { identity, responses, mut usage } = input::complete(defaults, given)?;
    usage.pods.retain(|_| has_pods);
    let mut measured = ebb_responses::Responses::default();
    for Requests { count, queue_ms, app_ms, status } in responses.requests.into_iter().filter(|_| has_requests) {
        let time = |ms: f64| {
            let micros = Some(ms * 1e3).filter(|micros| *micros >= 0.0).with_context(|| format!("{ms} ms is below 0"));
            micros.map(|micros| Duration::from_micros(micros as u64))
        };
        let (queue, app) = (time(queue_ms)?, time(app_ms)?);
        (0..count).for_each(|_| measured.record(queue, Some(app), Some(status)));
    }
    let responses = vec![(responses.seconds, Responses::new(responses.seconds, &measured))];
    Ok(Reads { identity: Some(identity), responses, usage: Some(usage) })
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::revision::Source;

    use super::*;

    #[test]
    fn requests_become_distributions_and_what_is_left_out_is_empty() {
        let requests = json!([{"count": 9, "app-ms": 100}, {"queue-ms": 400, "app-ms": 100, "status": 503}]);
        let reads =
            read(json!({"identity": {"labels": {"tier": "gold"}}, "responses": {"requests": requests}})).unwrap();
        let Responses { total, statuses, .. } = reads.responses(30);
        assert_eq!((total.mean_ms, total.buckets.len(), statuses.success, statuses.server_error), (140.0, 2, 9, 1));
        assert_eq!((reads.identity().labels, reads.usage().pods), (vec![("tier".into(), "gold".into())], vec![]));
        assert_eq!(read(Value::Null).unwrap().responses(60).total.buckets, []);
    }
}
