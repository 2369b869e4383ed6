//! What a rollout keeps of a revision's responses.

use std::fmt;

use ebb_responses::{Distribution, Responses};
use ebb_sandbox::rollout;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub seconds: u32,
    pub requests: u32,
    pub failures: u32,
    pub abandoned: u32,
    pub starved: u32,
    pub latency: Distribution,
}

impl Totals {
    pub fn new(seconds: u32, responses: Responses) -> Self {
        let [abandoned, .., server_errors] = responses.statuses;
        Self {
            seconds,
            requests: responses.statuses.into_iter().fold(0, u32::saturating_add),
            failures: server_errors.saturating_add(responses.other_failures),
            abandoned,
            starved: responses.starved,
            latency: responses.app,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.seconds = self.seconds.saturating_add(other.seconds);
        self.requests = self.requests.saturating_add(other.requests);
        self.failures = self.failures.saturating_add(other.failures);
        self.abandoned = self.abandoned.saturating_add(other.abandoned);
        self.starved = self.starved.saturating_add(other.starved);
        self.latency.add(&other.latency);
    }
}

impl From<&Totals> for rollout::Responses {
    fn from(&Totals { seconds, requests, failures, abandoned, starved, ref latency }: &Totals) -> Self {
        Self { seconds, requests, failures, abandoned, starved, latency: latency.into() }
    }
}

/// As in `failed 7 of 21 requests (33.3%), with a p95 of 12 ms`.
impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { requests, failures, abandoned, starved, .. } = *self;
        if requests == 0 {
            return formatter.write_str("answered no request");
        }
        let percent = 100.0 * f64::from(failures) / f64::from(requests);
        write!(formatter, "failed {failures} of {requests} requests ({percent:.1}%)")?;
        if abandoned > 0 {
            write!(formatter, " and left {abandoned} unanswered")?;
        }
        if starved > 0 {
            write!(formatter, ", {starved} of them for want of a pod")?;
        }
        let p95 = self.latency.percentile(95.0);
        p95.map_or(Ok(()), |p95| write!(formatter, ", with a p95 of {:.0} ms", p95.as_secs_f64() * 1000.0))
    }
}
