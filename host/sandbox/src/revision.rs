//! The functions by which a policy reads about its revision.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use crate::bindings::revision::{Bucket, Distribution, Identity, PodUsage, Responses, Statuses, Usage};

/// How many different lengths of time one call may ask about.
const MAX_WINDOWS: usize = 8;

/// Answers a policy's reads. Nothing is asked of it that the policy does not read.
pub trait Source: Send + Sync {
    fn identity(&self) -> Identity;
    /// `seconds` is from 1 to [`ebb_responses::MAX_SECONDS`].
    fn responses(&self, seconds: u32) -> Responses;
    fn usage(&self) -> Usage;
}

/// What the reads of one call returned. As a [`Source`] it repeats them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reads {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// With the seconds that were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub responses: Vec<(u32, Responses)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Reads {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Source for Reads {
    fn identity(&self) -> Identity {
        let unnamed = || Identity { name: String::new(), namespace: String::new(), service: None, labels: Vec::new() };
        self.identity.clone().unwrap_or_else(unnamed)
    }

    /// Another policy than the recorded one may ask for another length, and gets the nearest.
    fn responses(&self, seconds: u32) -> Responses {
        let nearest = self.responses.iter().min_by_key(|(asked, _)| asked.abs_diff(seconds));
        nearest.map_or_else(|| Responses::new(0, &Default::default()), |(_, responses)| responses.clone())
    }

    fn usage(&self) -> Usage {
        self.usage.clone().unwrap_or(Usage { pods: Vec::new(), cpu_request_cores: None, memory_request_bytes: None })
    }
}

impl Responses {
    /// `seconds` is the time that `measured` covers.
    pub fn new(seconds: u32, measured: &ebb_responses::Responses) -> Self {
        let [abandoned, informational, success, redirection, client_error, server_error] = measured.statuses;
        Self {
            seconds,
            queue: (&measured.queue).into(),
            app: (&measured.app).into(),
            total: (&measured.total).into(),
            statuses: Statuses { informational, success, redirection, client_error, server_error, abandoned },
        }
    }
}

impl From<&ebb_responses::Distribution> for Distribution {
    fn from(measured: &ebb_responses::Distribution) -> Self {
        let buckets = measured.buckets().map(|(time, count)| Bucket { ms: time.as_micros() as f32 / 1000.0, count });
        Self { buckets: buckets.collect(), mean_ms: measured.mean().as_micros() as f64 / 1000.0 }
    }
}

/// The reads of one call.
#[derive(Default)]
pub(crate) struct Reader {
    /// Present only during `decide`.
    pub source: Option<Arc<dyn Source>>,
    pub reads: Reads,
}

impl Reader {
    fn parts(&mut self) -> wasmtime::Result<(&dyn Source, &mut Reads)> {
        let Some(source) = &self.source else { wasmtime::bail!("it read about a revision outside `decide`") };
        Ok((&**source, &mut self.reads))
    }
}

impl crate::bindings::revision::Host for Reader {
    fn read_identity(&mut self) -> wasmtime::Result<Identity> {
        let (source, reads) = self.parts()?;
        Ok(reads.identity.get_or_insert_with(|| source.identity()).clone())
    }

    fn read_responses(&mut self, seconds: u32) -> wasmtime::Result<Responses> {
        let ((source, reads), longest) = (self.parts()?, ebb_responses::MAX_SECONDS);
        wasmtime::ensure!(
            (1..=longest).contains(&seconds),
            "it asked for {seconds} seconds of responses, and may ask for 1 to {longest}"
        );
        if let Some((_, responses)) = reads.responses.iter().find(|(asked, _)| *asked == seconds) {
            return Ok(responses.clone());
        }
        wasmtime::ensure!(
            reads.responses.len() < MAX_WINDOWS,
            "it asked for the responses of more than {MAX_WINDOWS} lengths of time in one call"
        );
        Ok(reads.responses.push_mut((seconds, source.responses(seconds))).1.clone())
    }

    fn read_usage(&mut self) -> wasmtime::Result<Usage> {
        let (source, reads) = self.parts()?;
        Ok(reads.usage.get_or_insert_with(|| source.usage()).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bindings::revision::Host;

    #[test]
    fn reads_work_only_during_decide_and_for_few_lengths() {
        let mut reader = Reader::default();
        assert!(reader.read_identity().unwrap_err().to_string().contains("outside `decide`"));
        reader.source = Some(Arc::new(Reads::default()));
        assert!((1..=8).chain(1..=8).all(|seconds| reader.read_responses(seconds).is_ok()));
        assert!(reader.read_responses(9).unwrap_err().to_string().contains("more than 8 lengths"));
    }
}
