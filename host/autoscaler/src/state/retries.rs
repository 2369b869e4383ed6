//! When a failing revision gets a pod though no request asks for one, so that a passing failure heals by itself.
//!
//! A pod that is blocked from starting stays, since it runs nothing. A pod that runs has one progress deadline to become
//! ready, and is then retried with exponential backoff. The schedule depends only on the revision's age, so a new leader
//! continues it.

use std::time::Duration;

use jiff::Timestamp;

/// The backoff stops growing when one progress deadline in this many is spent trying.
const LONGEST_CYCLE: u64 = 8;

#[derive(Default)]
pub struct Retries {
    was_blocked: bool,
    /// The revision's age when its pod was last seen blocked.
    last_blocked: Option<Duration>,
    pub last_request: Option<Timestamp>,
    /// Whether the revision has used up a quota while no Route waited for it.
    pub has_filled_quota: bool,
}

#[derive(Clone, Copy)]
pub struct RetryPhase {
    /// Whether a failing revision has a pod during this phase.
    pub is_trying: bool,
    pub ends_in: Duration,
}

impl Retries {
    pub fn phase(&mut self, age: Duration, deadline: Duration, is_blocked: bool) -> RetryPhase {
        if std::mem::replace(&mut self.was_blocked, is_blocked) || is_blocked {
            self.last_blocked = Some(age);
        }
        if let Some(ends_in) = self.last_blocked.and_then(|start| (start + deadline).checked_sub(age)) {
            return RetryPhase { is_trying: true, ends_in };
        }
        let length = deadline.as_secs().max(1);
        let round = age.as_secs() / length;
        let is_trying =
            round.is_multiple_of(LONGEST_CYCLE) || (round < LONGEST_CYCLE && round > 1 && round.is_power_of_two());
        RetryPhase { is_trying, ends_in: Duration::from_secs((round + 1) * length) - age }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Duration = Duration::from_secs(10);

    #[test]
    fn pod_that_runs_is_tried_ever_more_rarely() {
        let mut retries = Retries::default();
        let tries = (0..33).filter(|round| retries.phase(DEADLINE * *round, DEADLINE, false).is_trying);
        assert_eq!(Vec::from_iter(tries), [0, 2, 4, 8, 16, 24, 32]);
    }

    #[test]
    fn blocked_pod_stays_and_then_has_a_whole_deadline() {
        let mut retries = Retries::default();
        let mut at = |second, is_blocked| retries.phase(Duration::from_secs(second), DEADLINE, is_blocked).is_trying;
        assert_eq!(
            [at(1, true), at(55, true), at(95, false), at(104, false), at(106, false)],
            [true, true, true, true, false]
        );
    }
}
