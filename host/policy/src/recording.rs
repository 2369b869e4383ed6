//! What `ebb plugin record` reads from a PodAutoscaler's status.

use ebb_sandbox::{
    autoscaler::{Decision, Observation, Sample},
    revision::{Reads, Source},
};
use serde::{Deserialize, Serialize};

/// The length of the responses that every recorded call has.
const RESPONSE_SECONDS: u32 = 60;

/// With the largest history, state and output, this keeps a PodAutoscaler below the 1.5 MiB that etcd takes.
const MAX_READS_BYTES: usize = 384 << 10;

/// A revision's recent traffic and latest policy call.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub now_ms: u64,
    /// The number of the last sample of `traffic`, in the controller's own count of seconds.
    pub second: u64,
    pub traffic: Vec<Sample>,
    pub call: Option<Call>,
}

/// One call of a policy, which `ebb plugin run` can repeat.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub observation: Observation,
    /// In a file of calls, the key `revision` has the revision's name.
    #[serde(default, rename = "reads", skip_serializing_if = "Reads::is_empty")]
    pub revision: Reads,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Why there is no decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
}

impl Call {
    /// Adds what another policy may want to read, so that it can be run on this call too.
    pub(crate) fn with_all_reads(mut self, source: &dyn Source) -> Self {
        let Reads { identity, responses, usage } = &mut self.revision;
        identity.get_or_insert_with(|| source.identity());
        usage.get_or_insert_with(|| source.usage());
        if responses.iter().all(|(seconds, _)| *seconds != RESPONSE_SECONDS) {
            responses.push((RESPONSE_SECONDS, source.responses(RESPONSE_SECONDS)));
        }
        let bytes = serde_json::to_vec(&self.revision).map_or(0, |json| json.len());
        if bytes > MAX_READS_BYTES {
            self.revision = Reads::default();
            self.printed += &format!(
                "ebb: this call is recorded without what it read, which takes {} KiB; the limit is {} KiB\n",
                bytes >> 10,
                MAX_READS_BYTES >> 10
            );
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::revision::{PodUsage, Usage};

    use super::*;

    /// As the first release wrote it.
    const LINE: &str = r#"{"observation":{"bounds":{"max":null,"min":0},"history":[],"in_flight":0,"metrics":[],
        "now_ms":1798922013488,"pods":{"desired":1,"ready":1,"starting":0,"startup_ms":331},"queued":0,"reachable":true,
        "settings":{"configuration":[],"container_concurrency":0,"parameters":[]},"state":[]},
        "decision":{"reason":"no samples yet","scale":{"Pods":1},"state":[],"wake":"Tick"},
        "policy":"kpa","revision":"hello-00001"}"#;

    #[test]
    fn earlier_call_opens_and_reads_that_are_too_large_are_left_out_with_a_note() {
        let call: Call = serde_json::from_str(LINE).unwrap();
        assert!(call.revision.is_empty());
        let with_pods = |count| {
            let pod = PodUsage { name: "pod".into(), cpu_cores: 0.5, memory_bytes: 1 << 30, age_ms: 0 };
            let usage = Usage { pods: vec![pod; count], cpu_request_cores: None, memory_request_bytes: None };
            let call = call.clone().with_all_reads(&Reads { usage: Some(usage), ..Reads::default() });
            serde_json::from_value::<Call>(serde_json::json!(call)).unwrap()
        };
        let (usual, huge) = (with_pods(1000), with_pods(10_000));
        assert_eq!((usual.revision.usage().pods.len(), &*usual.printed), (1000, ""));
        assert!(huge.revision.is_empty() && huge.printed.contains("without what it read"), "{}", huge.printed);
    }
}
