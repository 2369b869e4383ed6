//! A shadow policy's last answer, and how far its counts have differed from the live policy's.

use ebb_api::autoscaling::ShadowStatus;
use jiff::Timestamp;
use k8s_openapi::ByteString;

use crate::clock::elapsed;

#[derive(Default)]
pub struct ShadowState {
    pub policy: String,
    pub policy_state: Vec<u8>,
    /// The last count within the constraints, or `None` if the call failed, with the reason for either.
    answer: Option<(Option<u32>, String)>,
    /// The live count, and the time up to which the totals are complete.
    live: Option<(u32, Timestamp)>,
    more_pod_seconds: f64,
    fewer_pod_seconds: f64,
}

impl ShadowState {
    pub fn resume(policy: &str, stored: Option<&ShadowStatus>) -> Self {
        let mut shadow = Self { policy: policy.into(), ..Self::default() };
        if let Some(stored) = stored.filter(|stored| stored.policy == policy).cloned() {
            shadow.policy_state = stored.state.unwrap_or_default().0;
            shadow.answer = Some((stored.desired_scale.map(i32::unsigned_abs), stored.reason));
            shadow.more_pod_seconds = stored.more_pod_seconds as f64;
            shadow.fewer_pod_seconds = stored.fewer_pod_seconds as f64;
        }
        shadow
    }

    pub fn count(&self) -> Option<u32> {
        self.answer.as_ref()?.0
    }

    pub fn set_live_count(&mut self, count: u32, now: Timestamp) {
        (self.more_pod_seconds, self.fewer_pod_seconds) = self.totals(now);
        self.live = Some((count, now));
    }

    /// Returns whether the answer is new. Another reason for the same count is not.
    pub fn set_answer(&mut self, count: Option<u32>, reason: String, now: Timestamp) -> bool {
        if self.answer.as_ref().is_some_and(|last| last.0 == count && (count.is_some() || last.1 == reason)) {
            return false;
        }
        if let Some((live, _)) = self.live {
            self.set_live_count(live, now);
        }
        self.answer = Some((count, reason));
        true
    }

    /// Whether the totals grow as time passes.
    pub fn differs(&self) -> bool {
        self.count().zip(self.live).is_some_and(|(count, (live, _))| count != live)
    }

    /// `None` before the first answer.
    pub fn status(&self, now: Timestamp) -> Option<ShadowStatus> {
        let ((count, reason), (more, fewer)) = (self.answer.clone()?, self.totals(now));
        Some(ShadowStatus {
            policy: self.policy.clone(),
            desired_scale: count.and_then(|count| count.try_into().ok()),
            reason,
            more_pod_seconds: more as i64,
            fewer_pod_seconds: fewer as i64,
            state: (!self.policy_state.is_empty()).then(|| ByteString(self.policy_state.clone())),
        })
    }

    fn totals(&self, now: Timestamp) -> (f64, f64) {
        let uncounted = self.count().zip(self.live).map_or(0.0, |(count, (live, since))| {
            (f64::from(count) - f64::from(live)) * elapsed(since, now).as_secs_f64()
        });
        (self.more_pod_seconds + uncounted.max(0.0), self.fewer_pod_seconds - uncounted.min(0.0))
    }
}
