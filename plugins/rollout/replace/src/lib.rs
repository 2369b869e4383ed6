//! Ends a pod of the old revision before it starts one of the new, so that the two never need more room than one.

use ebb_rollout_kit::{OutrightTest, seconds, successes, with_state};
use ebb_sdk::rollout::{self, Action, Decision, Observation, Parameters, Phase, PodLimit, Shares, Side, Strategy};
use serde::{Deserialize, Serialize};

/// A quota counts a pod for a moment after it has gone. A lack of room that lasts this long is real.
const NO_ROOM_MS: u64 = 15_000;

struct Replace {
    pods_at_once: u32,
    settle_seconds: u32,
    timeout_seconds: u32,
    outright: OutrightTest,
}

#[derive(Default, Serialize, Deserialize)]
enum State {
    #[default]
    Waiting,
    Replacing(Progress),
    Returning {
        reason: String,
        old_max: u32,
        since_ms: u64,
    },
}

#[derive(Serialize, Deserialize)]
struct Progress {
    /// The pods that the old revision had at the start.
    room: u32,
    old_max: u32,
    /// The room that has been freed for the new revision.
    granted: u32,
    step_began_ms: u64,
    lacks_room_since_ms: Option<u64>,
    /// For how long the new revision has been ready with all traffic.
    settled_seconds: u32,
}

impl Strategy for Replace {
    fn configure(parameters: &mut Parameters) -> Self {
        Self {
            pods_at_once: parameters.number("pods-at-once", 1..).unwrap_or(1),
            settle_seconds: seconds(parameters, "settle-time", 30),
            timeout_seconds: seconds(parameters, "timeout", 600),
            outright: OutrightTest::configure(parameters),
        }
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        with_state(observation, |state| self.next(observation, state))
    }
}

impl Replace {
    fn next(&self, observation: &Observation, state: &mut State) -> Decision {
        let Observation { old, new, now_ms, .. } = observation;
        *state = match state {
            State::Waiting if new.phase == Phase::Preparing => {
                return go_on(0, PodLimit::NONE, PodLimit::at_most(0), "waiting until the new revision can start");
            }
            State::Waiting if new.phase == Phase::Failed => return Decision::go_on(0, "the new revision fails"),
            State::Waiting => {
                let room = (old.pods.ready + old.pods.starting).max(1);
                State::Replacing(Progress {
                    room,
                    old_max: room.saturating_sub(self.pods_at_once),
                    granted: new.pods.ready,
                    step_began_ms: *now_ms,
                    lacks_room_since_ms: None,
                    settled_seconds: 0,
                })
            }
            State::Replacing(progress) => match self.replace(observation, progress) {
                Ok(decision) => return decision,
                Err(reason) => State::Returning { reason, old_max: progress.old_max, since_ms: *now_ms },
            },
            State::Returning { reason, old_max, since_ms } => {
                let (none, returning) =
                    (PodLimit::at_most(0), format!("bringing the old revision back, since {reason}"));
                return match (new.pods.all(), old.pods.ready) {
                    _ if self.is_overdue(*since_ms, *now_ms) => Decision::roll_back(&*reason),
                    (1.., _) => go_on(0, PodLimit::at_most(*old_max), none, returning),
                    (0, 0) if old.phase != Phase::Failed => go_on(0, PodLimit { min: 1, max: None }, none, returning),
                    _ => Decision::roll_back(&*reason),
                };
            }
        };
        self.next(observation, state)
    }

    /// The error says why the old revision must come back.
    fn replace(&self, observation: &Observation, progress: &mut Progress) -> Result<Decision, String> {
        let Observation { old, new, now_ms, .. } = observation;
        if new.phase == Phase::Failed {
            return Err(format!("it has failed: {}", new.message));
        } else if let Some(fault) = self.outright.fault(observation) {
            return Err(fault.into());
        }
        let is_freed = old.pods.all() <= progress.old_max;
        if is_freed {
            progress.granted = progress.granted.max(progress.room - progress.old_max);
        }
        let lacking = (is_freed && new.pods.lacks_room).then(|| progress.lacks_room_since_ms.unwrap_or(*now_ms));
        progress.lacks_room_since_ms = lacking;
        let is_stuck = lacking.is_some_and(|since| now_ms.saturating_sub(since) >= NO_ROOM_MS);
        let wanted = progress.granted.min(new.pods.max_scale.unwrap_or(u32::MAX));

        if is_freed && progress.old_max == 0 {
            let new_pods = PodLimit { min: wanted, max: None };
            if new.phase == Phase::Ready && (new.pods.ready > 0 || progress.settled_seconds > 0) {
                progress.settled_seconds += if new.percent == 100 { new.recent.seconds } else { 0 };
                return Ok(match self.has_settled(new, progress.settled_seconds)? {
                    true => Decision::finish("it has replaced the old revision"),
                    false => go_on(100, PodLimit::at_most(0), new_pods, "checking the new revision's responses"),
                });
            } else if is_stuck {
                return Err(format!("it does not fit even without the old revision: {}", new.message));
            }
        } else if is_freed && (new.pods.ready >= wanted || is_stuck) {
            progress.old_max = progress.old_max.saturating_sub(self.pods_at_once);
            (progress.step_began_ms, progress.lacks_room_since_ms) = (*now_ms, None);
        }
        if self.is_overdue(progress.step_began_ms, *now_ms) {
            let what = if is_freed { "its pods were not ready" } else { "the old revision's pods did not end" };
            return Err(format!("{what} within the timeout of {} s", self.timeout_seconds));
        }

        let Progress { room, old_max, granted, .. } = *progress;
        let new_pods = PodLimit { min: wanted, max: (!is_freed || old.pods.all() > 0).then_some(granted) };
        let reason = match old.pods.all() > old_max {
            true => format!("ending the old revision's pods, down to {old_max} of {room}"),
            false => format!("starting the new revision's pods, up to {wanted}"),
        };
        Ok(go_on(share_by_pods(old, new, old_max), PodLimit::at_most(old_max), new_pods, reason))
    }

    /// A revision that has requests must first answer one, since requests that hang are slow to count as failed.
    fn has_settled(&self, new: &Side, seconds: u32) -> Result<bool, String> {
        let ended = new.total.requests.saturating_sub(new.total.starved);
        if successes(&new.total) > 0 || [ended, new.in_flight, new.queued] == [0; 3] {
            Ok(seconds >= self.settle_seconds)
        } else if seconds < self.timeout_seconds.max(self.settle_seconds) {
            Ok(false)
        } else if new.in_flight > 0 && ended > 0 {
            Err(format!("it has answered no request in {seconds} s"))
        } else {
            Ok(true)
        }
    }

    fn is_overdue(&self, since_ms: u64, now_ms: u64) -> bool {
        now_ms.saturating_sub(since_ms) / 1000 >= self.timeout_seconds.into()
    }
}

fn share_by_pods(old: &Side, new: &Side, old_max: u32) -> u8 {
    match new.pods.ready {
        0 => new.percent,
        ready => (100 * ready / (ready + old.pods.ready.min(old_max))) as u8,
    }
}

fn go_on(percent: u8, old_pods: PodLimit, new_pods: PodLimit, reason: impl Into<String>) -> Decision {
    Decision::new(Action::GoOn(Shares { percent, old_pods, new_pods }), reason)
}

rollout::export!(Replace);

#[cfg(test)]
mod tests {
    use ebb_sdk::rollout::{Responses, Settings};

    use super::*;

    #[test]
    fn revision_with_requests_settles_only_once_it_has_answered_one() {
        let replace: Replace = rollout::configure(&Settings::with(&[])).unwrap();
        for (requests, failures, in_flight, seconds, expected) in [
            (0, 0, 0, 30, Some(true)),
            (9, 0, 5, 29, Some(false)),
            (9, 0, 5, 30, Some(true)),
            (0, 0, 5, 599, Some(false)),
            (2, 2, 1, 600, None),
            // Its responses may be long streams.
            (0, 0, 5, 600, Some(true)),
        ] {
            let new = Side { total: Responses::of(requests, failures, 1.0), in_flight, ..Observation::default().new };
            assert_eq!(replace.has_settled(&new, seconds).ok(), expected, "{requests} {in_flight} {seconds}");
        }
    }
}
