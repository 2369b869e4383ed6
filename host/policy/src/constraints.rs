//! What the host enforces, whatever a policy says.

use std::time::Duration;

use ebb_api::autoscaling::Bounds;

use crate::recommendation::TICK;

pub struct Constraints {
    pub bounds: Bounds,
    /// The count last decided on.
    pub current: u32,
    pub ready: u32,
    pub has_requests: bool,
    pub was_initialized: bool,
    /// Whether the progress deadline has passed.
    pub is_overdue: bool,
    /// No Route uses the revision, and it must give back its pods.
    pub is_abandoned: bool,
    /// Pods that the host wants for a while, and why.
    pub temporary_floor: Option<(u32, &'static str)>,
    /// The most pods that a rollout allows. It overrules everything else.
    pub ceiling: Option<u32>,
    /// The revision's pods fail, and the next try is not due yet.
    pub is_backing_off: bool,
    /// Whether every proxy reports, so that no reported load means no load.
    pub is_load_known: bool,
    /// Whether a scale-down would remove the idle pods first.
    pub can_spare_busy_pods: bool,
}

impl Constraints {
    /// For a revision that has started, has a Route, and whose pods and proxies all work.
    pub fn of_healthy(bounds: Bounds, current: u32, ready: u32, has_requests: bool) -> Self {
        Self {
            bounds,
            current,
            ready,
            has_requests,
            was_initialized: true,
            is_overdue: false,
            is_abandoned: false,
            temporary_floor: None,
            ceiling: None,
            is_backing_off: false,
            is_load_known: true,
            can_spare_busy_pods: true,
        }
    }

    /// Whether the revision has ever had the pods that it starts with.
    pub fn is_initialized(&self) -> bool {
        let initial = if self.is_overdue { self.bounds.initial.min(1) } else { self.bounds.initial };
        self.was_initialized || self.ready >= initial.max(self.bounds.min)
    }

    /// When to call the policy again if nothing happens, given the count and the delay that it last returned.
    pub fn next_call(&self, wanted: u32, wake: Option<Duration>) -> Option<Duration> {
        // A temporary rule must be lifted even if the policy asks for no further call.
        let recheck = (self.has_temporary_effect(wanted) || self.has_requests).then_some(TICK);
        wake.into_iter().chain(recheck).min()
    }

    /// Whether a rule other than min-scale and max-scale changes this count.
    pub fn has_temporary_effect(&self, wanted: u32) -> bool {
        self.limit(wanted).0 != self.bounded(wanted)
    }

    /// The fewest pods that the host allows.
    pub fn floor(&self) -> u32 {
        self.bounded(self.initial().max(self.temporary_floor.unwrap_or_default().0))
    }

    fn initial(&self) -> u32 {
        if self.is_initialized() || self.is_overdue || self.is_abandoned { 0 } else { self.bounds.initial }
    }

    fn bounded(&self, wanted: u32) -> u32 {
        wanted.max(self.bounds.min).min(self.bounds.max.unwrap_or(u32::MAX))
    }

    /// The count to run, and the rule that overruled the policy's, if any did.
    pub fn limit(&self, wanted: u32) -> (u32, Option<&'static str>) {
        let floors = [
            (self.bounds.min, "min-scale"),
            (self.initial(), "initial-scale"),
            self.temporary_floor.unwrap_or_default(),
            (self.has_requests.into(), "there are requests"),
            (if self.is_load_known { 0 } else { self.current }, "a proxy is not reporting its load"),
        ];
        let mut choice = if self.is_backing_off && wanted > 0 {
            (0, Some("its pods fail, and are tried again later"))
        } else {
            (wanted, None)
        };
        for (floor, rule) in floors {
            if floor > choice.0 {
                choice = (floor, Some(rule));
            }
        }
        if (1..self.current).contains(&choice.0) && !self.can_spare_busy_pods {
            choice = (self.current, Some("a pod has only just started"));
        }
        for (most, rule) in [(self.bounds.max, "max-scale"), (self.ceiling, "a rollout limits its pods")] {
            choice = most.filter(|most| choice.0 > *most).map_or(choice, |most| (most, Some(rule)));
        }
        choice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_overrules_the_policy() {
        type Change = fn(&mut Constraints);
        let cases: [(Change, u32, u32); 15] = [
            (|it| (it.bounds.min, it.has_requests, it.ceiling) = (2, true, Some(0)), 3, 0),
            (|_| {}, 0, 0),
            (|_| {}, 99, 5),
            (|it| it.bounds.min = 2, 0, 2),
            (|it| it.has_requests = true, 0, 1),
            (|it| it.was_initialized = false, 0, 3),
            (|it| (it.was_initialized, it.is_overdue) = (false, true), 0, 0),
            (|it| (it.was_initialized, it.is_abandoned) = (false, true), 0, 0),
            (|it| it.temporary_floor = Some((9, "warming")), 1, 5),
            (|it| it.is_backing_off = true, 2, 0),
            (|it| (it.is_backing_off, it.has_requests) = (true, true), 2, 1),
            (|it| it.is_load_known = false, 1, 4),
            (|it| (it.is_load_known, it.bounds.max) = (false, Some(2)), 1, 2),
            (|it| it.can_spare_busy_pods = false, 1, 4),
            (|it| it.can_spare_busy_pods = false, 0, 0),
        ];
        for (index, (change, wanted, count)) in cases.into_iter().enumerate() {
            let mut constraints = Constraints::of_healthy(Bounds { min: 0, max: Some(5), initial: 3 }, 4, 0, false);
            change(&mut constraints);
            let (limited, rule) = constraints.limit(wanted);
            assert_eq!((limited, rule.is_some()), (count, count != wanted), "case {index}");
        }
    }
}
