//! What the host enforces, whatever a policy says.

use std::time::Duration;

use ebb_api::autoscaling::Bounds;

use crate::TICK;

pub struct Situation {
    pub bounds: Bounds,
    /// The count last decided on.
    pub current: u32,
    pub ready: u32,
    pub has_requests: bool,
    pub was_initialized: bool,
    /// Whether the progress deadline has passed.
    pub is_overdue: bool,
    /// No Route uses it, and it is to give back its pods.
    pub is_abandoned: bool,
    /// Pods that the host wants for a while, and why.
    pub passing_floor: Option<(u32, &'static str)>,
    /// Failing, and between two tries.
    pub is_resting: bool,
    pub is_load_known: bool,
    /// Whether the API shows every serving pod as ready. Until then a ReplicaSet removes those first, busy or not.
    pub are_pods_confirmed: bool,
}

impl Situation {
    /// Whether the revision has ever had the pods that it starts with.
    pub fn is_initialized(&self) -> bool {
        let initial = if self.is_overdue { self.bounds.initial.min(1) } else { self.bounds.initial };
        self.was_initialized || self.ready >= initial.max(self.bounds.min)
    }

    /// When to ask the policy again if nothing happens, given its last count and the time that it named.
    pub fn next_call(&self, wish: u32, wake: Option<Duration>) -> Option<Duration> {
        // A passing limit must be lifted even if the policy has nothing more to say.
        let recheck = (self.limit(wish).0 != self.bounded(wish) || self.has_requests).then_some(TICK);
        wake.into_iter().chain(recheck).min()
    }

    /// The fewest pods that the host allows.
    pub fn floor(&self) -> u32 {
        self.bounded(self.initial().max(self.passing_floor.unwrap_or_default().0))
    }

    fn initial(&self) -> u32 {
        if self.is_initialized() || self.is_overdue || self.is_abandoned { 0 } else { self.bounds.initial }
    }

    pub fn bounded(&self, wish: u32) -> u32 {
        wish.max(self.bounds.min).min(self.bounds.max.unwrap_or(u32::MAX))
    }

    /// The count to run, and the rule that overruled the policy's, if any did.
    pub fn limit(&self, wish: u32) -> (u32, Option<&'static str>) {
        let floors = [
            (self.bounds.min, "min-scale"),
            (self.initial(), "initial-scale"),
            self.passing_floor.unwrap_or_default(),
            (self.has_requests.into(), "there are requests"),
            (if self.is_load_known { 0 } else { self.current }, "a proxy is not reporting its load"),
        ];
        let mut choice = if self.is_resting && wish > 0 {
            (0, Some("its pods fail, and are tried again later"))
        } else {
            (wish, None)
        };
        for (floor, rule) in floors {
            if floor > choice.0 {
                choice = (floor, Some(rule));
            }
        }
        if (1..self.current).contains(&choice.0) && !self.are_pods_confirmed {
            choice = (self.current, Some("a pod has only just started"));
        }
        self.bounds.max.filter(|max| choice.0 > *max).map_or(choice, |max| (max, Some("max-scale")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_overrules_the_policy() {
        type Change = fn(&mut Situation);
        let cases: [(Change, u32, u32); 14] = [
            (|_| {}, 0, 0),
            (|_| {}, 99, 5),
            (|it| it.bounds.min = 2, 0, 2),
            (|it| it.has_requests = true, 0, 1),
            (|it| it.was_initialized = false, 0, 3),
            (|it| (it.was_initialized, it.is_overdue) = (false, true), 0, 0),
            (|it| (it.was_initialized, it.is_abandoned) = (false, true), 0, 0),
            (|it| it.passing_floor = Some((9, "warming")), 1, 5),
            (|it| it.is_resting = true, 2, 0),
            (|it| (it.is_resting, it.has_requests) = (true, true), 2, 1),
            (|it| it.is_load_known = false, 1, 4),
            (|it| (it.is_load_known, it.bounds.max) = (false, Some(2)), 1, 2),
            (|it| it.are_pods_confirmed = false, 1, 4),
            (|it| it.are_pods_confirmed = false, 0, 0),
        ];
        for (index, (change, wish, count)) in cases.into_iter().enumerate() {
            let mut situation = Situation {
                bounds: Bounds { min: 0, max: Some(5), initial: 3 },
                current: 4,
                ready: 0,
                has_requests: false,
                was_initialized: true,
                is_overdue: false,
                is_abandoned: false,
                passing_floor: None,
                is_resting: false,
                is_load_known: true,
                are_pods_confirmed: true,
            };
            change(&mut situation);
            let (limited, rule) = situation.limit(wish);
            assert_eq!((limited, rule.is_some()), (count, count != wish), "case {index}");
        }
    }
}
