//! The parts of a Revision that requests need.

use std::time::Duration;

use ebb_api::{
    autoscaling::{KNATIVE_PREFIX, PREFIX},
    serving::{Revision, RevisionSpec},
};
use ebb_link::MutualTls;
use kube::ResourceExt;

/// Knative's default for the requests that a pod should have at once.
const DEFAULT_TARGET: u32 = 100;

pub struct Settings {
    pub port: u16,
    pub h2c: bool,
    /// `containerConcurrency`: the number of slots in each instance.
    pub limit: Option<u32>,
    /// Without a limit: the requests at once from which affinity gives way.
    pub target: u32,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    /// For the instances that take requests over TLS.
    pub tls: MutualTls,
}

impl Settings {
    pub fn of(revision: &Revision, tls: MutualTls) -> Self {
        let setting = |name: &str| {
            let mut keys = [PREFIX, KNATIVE_PREFIX].into_iter().map(|prefix| format!("{prefix}{name}"));
            keys.find_map(|key| revision.annotations().get(&key)).map(|value| value.trim())
        };
        let target = setting("target").filter(|_| setting("metric").is_none_or(|metric| metric == "concurrency"));
        let target = target.and_then(|text| text.parse::<f32>().ok()).map(|target| target.ceil() as u32);
        Self { tls, target: target.unwrap_or(DEFAULT_TARGET), ..(&revision.spec).into() }
    }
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
            target: DEFAULT_TARGET,
            timeout,
            start_timeout: optional(spec.response_start_timeout_seconds).map_or(timeout, |start| start.min(timeout)),
            idle_timeout: optional(spec.idle_timeout_seconds),
            tls: MutualTls::default(),
        }
    }
}
