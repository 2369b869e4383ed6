//! When a failing revision has a pod though no request asks for one, so that a failure that passes heals by itself.
//!
//! A pod that cannot start stays, since it runs nothing. One that runs has a progress deadline to become ready, and is
//! then tried again after pauses that grow.

use std::time::Duration;

use jiff::Timestamp;

/// From when the pauses stop growing, one deadline in this many is spent trying.
const LONGEST_CYCLE: u64 = 8;

#[derive(Default)]
pub struct Retries {
    was_blocked: bool,
    /// The revision's age when its pod was last waiting to start.
    blocked_until: Option<Duration>,
    /// When the revision last had a request.
    pub requested: Option<Timestamp>,
    /// Whether it had used up a quota while no Route waited for it.
    pub has_filled_quota: bool,
}

impl Retries {
    /// Whether to keep a pod if the revision is failing, and after how long that may change.
    pub fn follow(&mut self, age: Duration, deadline: Duration, is_blocked: bool) -> (bool, Duration) {
        if std::mem::replace(&mut self.was_blocked, is_blocked) || is_blocked {
            self.blocked_until = Some(age);
        }
        if let Some(left) = self.blocked_until.and_then(|start| (start + deadline).checked_sub(age)) {
            return (true, left);
        }
        let length = deadline.as_secs().max(1);
        let round = age.as_secs() / length;
        let is_turn =
            round.is_multiple_of(LONGEST_CYCLE) || (round < LONGEST_CYCLE && round > 1 && round.is_power_of_two());
        (is_turn, Duration::from_secs((round + 1) * length) - age)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Duration = Duration::from_secs(10);

    #[test]
    fn pod_that_runs_is_tried_ever_more_rarely() {
        let mut retries = Retries::default();
        let turns: Vec<_> = (0..33).filter(|round| retries.follow(DEADLINE * *round, DEADLINE, false).0).collect();
        assert_eq!(turns, [0, 2, 4, 8, 16, 24, 32]);
    }

    #[test]
    fn blocked_pod_stays_and_then_has_a_whole_deadline() {
        let mut retries = Retries::default();
        let mut at = |second, is_blocked| retries.follow(Duration::from_secs(second), DEADLINE, is_blocked).0;
        assert_eq!(
            [at(1, true), at(55, true), at(95, false), at(104, false), at(106, false)],
            [true, true, true, true, false]
        );
    }
}
