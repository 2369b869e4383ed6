//! The reservation of a pod in standby, and the replacement of a pod that does not wake as it should.

use ebb_api::{keys, standby::Mode, status::Condition};
use ebb_kube::Key;
use ebb_testing::at;
use serde_json::json;

use super::{
    case::{Case, check},
    standby::asleep,
};
use crate::{
    reservations::{Goal, Outcome},
    tests::objects::{NAMESPACE, ready_pod},
};

impl Case {
    /// The resize of the first pod has been tried.
    fn resized(mut self, standby: Option<Mode>, problem: Option<&str>) -> Self {
        self.pods[0]["metadata"]["annotations"][keys::ORIGINAL_REQUESTS] = "{}".into();
        let goal = Goal { pod: Key::new(NAMESPACE, "0"), standby };
        let problem = problem.map(|reason| Condition::failed(reason, "of that"));
        self.with(|case| case.inputs.reservation = Some(Outcome { goal, problem }))
    }

    /// The kubelet's answer to the first pod's generation 1.
    fn pending(mut self, reason: &str) -> Self {
        let pending = json!({"type": "PodResizePending", "status": "True", "reason": reason, "observedGeneration": 1});
        self.pods[0]["status"]["conditions"].as_array_mut().unwrap().push(pending);
        self
    }

    fn and_ready_pod(self) -> Self {
        self.with(|case| case.pods.push(ready_pod(case.pods.len())))
    }

    fn with_new_leader(self) -> Self {
        self.with(|case| (case.state, case.inputs.reservation) = Default::default())
    }
}

/// Since second 1010.
fn awake() -> Case {
    asleep().wants(1).requests(1, 0).applied().requests(0, 0)
}

#[test]
fn pod_is_lowered_only_while_it_is_alone_in_standby() {
    let lowered = || asleep().resized(Some(Mode::Paused), None);
    for (index, (mut case, expected)) in [
        (asleep(), Some(Some(Mode::Paused))),
        (asleep().and_ready_pod(), None),
        (asleep().wants(1), None),
        (lowered().wants(1), Some(None)),
        (lowered().wants(3).and_ready_pod(), Some(None)),
        (lowered().at(1060), None),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(case.plan().reservation.map(|goal| goal.standby), expected, "case {index}");
    }
}

#[test]
fn status_says_why_a_reservation_is_kept_until_the_wake() {
    let kept = || asleep().resized(Some(Mode::Paused), Some("Guaranteed"));
    check([
        (asleep().resized(Some(Mode::Paused), None), "after 50s"),
        (asleep().resized(Some(Mode::Paused), None).pending("Deferred"), "after 50s"),
        (kept(), "status 0 (load) Standby, Guaranteed, event ReservationKept, after 50s"),
        (
            asleep().resized(Some(Mode::Paused), None).pending("Infeasible"),
            "status 0 (load) Standby, ResizeInfeasible, event ReservationKept, after 50s",
        ),
        (kept().applied().with_new_leader(), "after 50s"),
        (kept().applied().wants(1), "status 1 (load) Active, event Scaled, idle"),
    ]);
}

#[test]
fn pod_that_cannot_grow_back_is_replaced_after_a_while() {
    let deferred = || awake().resized(None, None).pending("Deferred");
    let replacing = || deferred().applied().at(1020).applied();
    check([
        (deferred(), "status 1 (load) Active, ResizeDeferred, event PodUndersized, after 10s"),
        (deferred().with(|case| case.pods[0]["metadata"]["generation"] = 2.into()), "idle"),
        (deferred().applied().at(1019).ticking(), "after 1s"),
        (deferred().applied().at(1020), "replicas 2, status 1 (load) Active, ResizeDeferred, event ReplacingPod, idle"),
        (deferred().applied().at(1020).annotated("max-scale=1"), "idle"),
        (
            awake().resized(None, Some("ResizeRefused")).applied().at(1020),
            "replicas 2, status 1 (load) Active, ResizeRefused, event ReplacingPod, idle",
        ),
        (replacing().unschedulable_pod().with_new_leader(), "idle"),
        // Its helper has announced the new pod, and the kubelet has not.
        (
            replacing().pod(json!({"phase": "Running", "podIP": "10.0.0.1"})),
            "status 1 (load) Active, ResizeDeferred, idle",
        ),
        (replacing().and_ready_pod(), "pod-0 costs -1, replicas 1, status 1 (load) Active, ResizeDeferred, idle"),
        // The node has room again.
        (replacing().ready(1).resized(None, None).unschedulable_pod(), "replicas 1, status 1 (load) Active, idle"),
    ]);
}

#[test]
fn pod_that_is_not_ready_after_its_wake_is_replaced_at_once() {
    let unready = |case: Case| case.ready(0).crashing_pod();
    let replacing = || unready(awake()).applied().crashing_pod();
    // The replacement has served and slept, and is woken before the first pod has gone.
    let twice = || unready(awake()).applied().and_ready_pod().wants(0).applied().wants(1).applied();
    let older = |case: &mut Case| case.pods[1]["metadata"]["creationTimestamp"] = json!(at(1010));
    check([
        (unready(awake()).annotated("max-scale=1"), "replicas 2, status 1 (load) SlowWake, event ReplacingPod, idle"),
        (unready(asleep()).wants(1), "replicas 2, status 1 (load) SlowWake, event Scaled, event ReplacingPod, idle"),
        (unready(awake()).at(1021), "status 1 (load) Queued, idle"),
        (
            unready(awake()).at(1050).requests(0, 1),
            "replicas 2, status 1 (load) SlowWake, 1 queued, event ReplacingPod, after 2s",
        ),
        (replacing().at(1100), "idle"),
        (replacing().with(older).with_new_leader(), "idle"),
        (unready(awake()).applied().and_ready_pod(), "pod-0 costs -1, replicas 1, status 1 (load) Active, idle"),
        (replacing().ready(1).crashing_pod(), "replicas 1, status 1 (load) Active, idle"),
        (replacing().ready(0).pod(json!({"podIP": "10.0.0.1"})).crashing_pod(), "status 1 (load) Active, idle"),
        // The count is zero again before the kubelet has seen that the new pod is ready.
        (
            unready(awake()).applied().pod(json!({"podIP": "10.0.0.1"})).wants(0),
            "status 0 (load) Standby, event Scaled, event Standby, after 60s",
        ),
        (
            unready(awake()).applied().and_ready_pod().wants(0),
            "pod-0 costs -1, replicas 1, status 0 (load) Standby, event Scaled, event Standby, after 60s",
        ),
        (
            twice().ready(0).crashing_pod().crashing_pod(),
            "replicas 3, status 1 (load) SlowWake, event ReplacingPod, idle",
        ),
        (
            twice().ready(0).crashing_pod().crashing_pod().with(|case| drop(case.pods.remove(0))),
            "replicas 2, status 1 (load) SlowWake, event ReplacingPod, idle",
        ),
        // The pod in standby was evicted, and the one that is starting has never slept.
        (
            asleep().crashing_pod().with(|case| drop(case.pods.remove(0))).wants(1),
            "status 1 (load) Queued, event Scaled, idle",
        ),
    ]);
}
