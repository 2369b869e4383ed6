//! Builds the input of a plan, and prints its output in one line.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    autoscaling::{
        ACTIVE, DELEGATED, POLICY_HEALTHY, RESERVATION_RESTORED, RESERVATION_RETURNED, SCALE_TARGET_INITIALIZED,
    },
    keys,
    pod::Pod,
    rollout::PodLimit,
};
use ebb_link_server::ObservedLoad;
use ebb_policy::{Recommendation, TICK};
use ebb_sandbox::autoscaler::{Sample, Scale};
use ebb_testing::at;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    ScaleTarget, Snapshot,
    plan::{CallOutcome, Inputs, Plan, Requeue, plan, steady_reason},
    state::State,
    tests::objects,
};

pub struct Case {
    pub autoscaler: Value,
    revision: Value,
    /// Null if there is none, like `hpa`.
    deployment: Value,
    pub hpa: Value,
    pub pods: Vec<Value>,
    pub inputs: Inputs,
    pub state: State,
    pub recommendation: Option<Recommendation>,
    pub is_room_needed: bool,
    pub pod_limit: PodLimit,
    /// For a shared revision: whether a runner has it.
    is_served: Option<bool>,
    second: i64,
}

/// Each expectation is the summary of the case's plan.
#[track_caller]
pub fn check<const N: usize>(cases: [(Case, &str); N]) {
    let compare = |(index, (mut case, expected)): (usize, (Case, &str))| {
        let found = case.summary();
        (found != expected).then(|| format!("case {index}:\n  expected: {expected}\n     found: {found}\n"))
    };
    let failures = String::from_iter(cases.into_iter().enumerate().filter_map(compare));
    assert!(failures.is_empty(), "{failures}");
}

/// A revision at second 0, with no status and no Deployment. Its policy wants no pods, for the reason `load`.
pub fn created() -> Case {
    Case {
        autoscaler: objects::autoscaler(),
        revision: objects::revision(),
        deployment: Value::Null,
        hpa: Value::Null,
        pods: Vec::new(),
        inputs: Inputs {
            load: ObservedLoad::default(),
            is_load_known: true,
            warmup_pods: None,
            query_failure: None,
            reservation: None,
            call: CallOutcome::Quick,
        },
        state: State::default(),
        recommendation: Some(Recommendation {
            scale: Scale::Pods(0),
            reason: "load".into(),
            wake: None,
            failure: None,
        }),
        is_room_needed: false,
        pod_limit: PodLimit::default(),
        is_served: None,
        second: 0,
    }
}

/// A revision at second 1000 that has the ready pods that its policy wants, and an up-to-date status.
pub fn running(pods: u32) -> Case {
    let mut case = created().replicas(pods).ready(pods).wants(pods);
    case.autoscaler["status"] = json!({"conditions": [{"type": SCALE_TARGET_INITIALIZED, "status": "True"}]});
    case.applied().at(1000)
}

impl Case {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn at(self, second: i64) -> Self {
        Self { second, ..self }
    }

    pub fn annotated(self, words: &str) -> Self {
        let annotations = objects::scaling_annotations(words);
        self.with(|case| json_patch::merge(&mut case.autoscaler["metadata"]["annotations"], &annotations))
    }

    pub fn recommending(self, change: impl FnOnce(&mut Recommendation)) -> Self {
        self.with(|case| change(case.recommendation.as_mut().unwrap()))
    }

    pub fn wants(self, pods: u32) -> Self {
        self.recommending(|it| it.scale = Scale::Pods(pods))
    }

    /// The policy asks for its next call at the next tick. By default it asks for none.
    pub fn ticking(self) -> Self {
        self.recommending(|it| it.wake = Some(TICK))
    }

    pub fn called(self, call: CallOutcome) -> Self {
        self.with(|case| case.inputs.call = call)
    }

    pub fn replicas(self, replicas: u32) -> Self {
        Self { deployment: objects::deployment(replicas), ..self }
    }

    /// In the shared runner, and so with no Deployment and no pods.
    pub fn shared(mut self, is_served: bool) -> Self {
        self.revision["spec"]["runtimeClassName"] = "wasm".into();
        Self { is_served: Some(is_served), deployment: Value::Null, pods: Vec::new(), ..self }
    }

    pub fn unshared(self) -> Self {
        Self { is_served: None, ..self }
    }

    /// Replaces the pods.
    pub fn ready(self, pods: u32) -> Self {
        Self { pods: (0..pods as usize).map(objects::ready_pod).collect(), ..self }
    }

    /// Adds a pod that is not ready.
    pub fn pod(mut self, status: Value) -> Self {
        let mut pod = objects::ready_pod(self.pods.len());
        pod["status"] = status;
        self.pods.push(pod);
        self
    }

    pub fn crashing_pod(self) -> Self {
        self.pod(json!({"phase": "Running"}))
    }

    pub fn unschedulable_pod(self) -> Self {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        self.pod(json!({"phase": "Pending", "conditions": [condition]}))
    }

    pub fn quota_exceeded(self) -> Self {
        let status = json!({"conditions": [{"type": "ReplicaFailure", "status": "True"}]});
        self.with(|case| case.deployment["status"] = status)
    }

    /// The Revision's Ready condition became False at this second.
    pub fn failed_at(self, second: i64) -> Self {
        let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(second)});
        let status = json!({"status": {"observedGeneration": 1, "conditions": [ready]}});
        self.with(|case| json_patch::merge(&mut case.revision, &status))
    }

    pub fn standby(mut self, mode: &str, duration: &str) -> Self {
        self.revision["status"]["standbyMode"] = mode.into();
        self.revision["metadata"]["annotations"][ebb_api::standby::DURATION] = duration.into();
        self
    }

    /// `state` is `active`, `pending` or `reserve`.
    pub fn routing(mut self, state: &str, since_second: i64) -> Self {
        self.revision["metadata"]["labels"][keys::ROUTING_STATE] = state.into();
        self.revision["metadata"]["annotations"][keys::ROUTING_STATE_MODIFIED] = json!(at(since_second));
        self.autoscaler["spec"]["reachability"] = match state {
            "active" => "Reachable".into(),
            "reserve" => "Unreachable".into(),
            _ => Value::Null,
        };
        self
    }

    pub fn requests(self, in_flight: u32, queued: u32) -> Self {
        self.with(|case| (case.inputs.load.in_flight, case.inputs.load.queued) = (in_flight, queued))
    }

    /// The concurrency of each recent second, oldest first.
    pub fn history(self, seconds: &[f32]) -> Self {
        let samples = seconds.iter().map(|&concurrency| Sample { concurrency, requests: concurrency });
        self.with(|case| case.inputs.load.history = samples.collect())
    }

    /// Makes a plan, and changes the objects as the loop would. No pod starts or stops.
    pub fn applied(mut self) -> Self {
        let plan = self.plan();
        if let Some(resize) = plan.resize {
            self.deployment["spec"]["replicas"] = resize.count.into();
        }
        if let Some(update) = plan.status {
            (self.autoscaler["status"], self.state.status_written) = (json!(update.status), Some(at(self.second)));
        }
        if let Some(hpa) = plan.apply_hpa {
            self.hpa = json!(hpa);
        }
        self
    }

    pub fn plan(&mut self) -> Plan {
        fn parse<T: DeserializeOwned>(value: &Value) -> T {
            serde_json::from_value(value.clone()).unwrap()
        }
        let (autoscaler, revision) = (parse(&self.autoscaler), parse(&self.revision));
        // A pod with an address stands for one whose helper has announced readiness before the kubelet.
        let is_serving = |pod: &Pod| pod.is_ready() || pod.status.ip.is_some();
        let count: Option<u32> = parse(&self.autoscaler["status"]["desiredScale"]);
        let snapshot = Snapshot {
            target: match self.is_served {
                Some(is_served) => ScaleTarget::shared(count.unwrap_or(0), is_served),
                None => ScaleTarget::new(parse(&self.deployment), self.pods.iter().map(parse).collect(), is_serving),
            },
            hpa: parse(&self.hpa),
            is_room_needed: self.is_room_needed,
            pod_limit: self.pod_limit,
            ..Snapshot::without_children(Arc::default(), autoscaler, revision, None, at(self.second))
        };
        self.state.sync(&snapshot);
        self.state.recommendation = self.recommendation.clone();
        let first = plan(&snapshot, &self.inputs, &mut self.state).unwrap();

        let second = plan(&snapshot, &self.inputs, &mut self.state).unwrap();
        assert_eq!(summarize(&first), summarize(&second), "planning again must change nothing");
        let is_steady = steady_reason(&snapshot, &self.inputs, &mut self.state).is_some();
        assert!(is_steady || first.requeue != Requeue::InBatch, "a batch must agree with the plan");
        first
    }

    pub fn summary(&mut self) -> String {
        summarize(&self.plan())
    }
}

/// As in `replicas 3, status 3 (min-scale) Active, event Scaled, after 2s`. The status shows the desired count, its
/// reason, and the reason of `Active` unless that is true.
fn summarize(plan: &Plan) -> String {
    let mut parts = Vec::from_iter(plan.delete_hpa.then(|| "delete HPA".to_owned()));
    if let Some(resize) = &plan.resize {
        parts.extend(resize.deletion_costs.iter().map(|(pod, cost)| format!("{pod} costs {cost}")));
        parts.push(format!("replicas {}", resize.count));
    }
    parts.extend(plan.apply_hpa.as_ref().map(|hpa| format!("HPA from {}", json!(hpa)["spec"]["minReplicas"])));
    if let Some(update) = &plan.status {
        let (status, active) = (&update.status, update.status.common.condition(ACTIVE));
        let (count, reason) = (status.desired_scale.unwrap(), status.reason.as_deref().unwrap());
        parts.push(format!("status {count} ({reason}) {}", if active.is_true() { ACTIVE } else { &active.reason }));
        for name in [POLICY_HEALTHY, RESERVATION_RETURNED, RESERVATION_RESTORED] {
            parts.extend(status.common.find(name).map(|found| found.condition.reason.clone()));
        }
        parts.extend(status.common.find(DELEGATED).map(|_| DELEGATED.into()));
        parts.extend(status.queued.map(|queued| format!("{queued} queued")));
        parts.extend(update.events.iter().map(|event| format!("event {}", event.reason)));
    }
    parts.extend(plan.has_unsaved_state.then(|| "save later".into()));
    parts.extend(plan.call_shadow.then(|| "call shadow".into()));
    parts.push(match plan.requeue {
        Requeue::OnChange => "idle".into(),
        Requeue::After(Duration::ZERO) => "again".into(),
        Requeue::After(delay) => format!("after {delay:?}"),
        Requeue::InBatch => "batch".into(),
    });
    parts.join(", ")
}
