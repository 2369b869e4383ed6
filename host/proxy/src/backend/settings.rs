//! The parts of a Revision's spec that requests need.

use std::time::Duration;

use ebb_api::serving::RevisionSpec;
use ebb_link::MutualTls;

pub struct Settings {
    pub port: u16,
    pub h2c: bool,
    /// `containerConcurrency`: the number of slots in each instance.
    pub limit: Option<u32>,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    /// For the instances that take requests over TLS.
    pub tls: MutualTls,
}

impl From<&RevisionSpec> for Settings {
    fn from(spec: &RevisionSpec) -> Self {
        let duration = |seconds: i64| Duration::from_secs(seconds.clamp(0, u32::MAX.into()).unsigned_abs());
        let optional = |seconds: Option<i64>| seconds.filter(|seconds| *seconds > 0).map(duration);
        let timeout = duration(spec.timeout());
        Self {
            port: spec.port(),
            h2c: spec.is_h2c(),
            limit: Some(spec.concurrency_limit()).filter(|limit| *limit > 0),
            timeout,
            start_timeout: optional(spec.response_start_timeout_seconds).map_or(timeout, |start| start.min(timeout)),
            idle_timeout: optional(spec.idle_timeout_seconds),
            tls: MutualTls::default(),
        }
    }
}
