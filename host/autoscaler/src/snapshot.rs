//! One revision as the caches show it at one moment.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    Entries,
    autoscaling::{Bounds, PodAutoscaler, PolicySelection, Reachability, policy_name},
    config::Config,
    faults::Faults,
    keys,
    rollout::PodLimit,
    serving::{Revision, RoutingState},
    standby::{Mode, StandbyStatus},
    status::HasConditions,
};
use ebb_kube::{Cluster, Key, owners::is_child};
use ebb_link_server::LinkServer;
use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;

use crate::{
    clock::elapsed,
    pod_limits::pod_limit,
    successors::{is_quota_needed, is_room_needed},
    target::ScaleTarget,
    unrouted::lift_min_scale,
};

pub struct Snapshot {
    pub key: Key,
    pub now: Timestamp,
    pub config: Arc<Config>,
    pub autoscaler: Arc<PodAutoscaler>,
    pub revision: Arc<Revision>,
    pub target: ScaleTarget,
    /// Present while the policy has handed the revision over.
    pub hpa: Option<Arc<HorizontalPodAutoscaler>>,
    pub selection: PolicySelection,
    pub bounds: Bounds,
    /// Whether another Revision waits for the room of this one's pods. Known only for a Revision that can stand by, or
    /// that has lost its Routes.
    pub is_room_needed: bool,
    /// From the rollouts that the Revision is part of.
    pub pod_limit: PodLimit,
    pub(crate) pod_limit_changed: Option<Timestamp>,
}

impl Snapshot {
    /// `None` if the Revision is being deleted, or has no PodAutoscaler yet.
    pub fn at(cluster: &Cluster, links: &LinkServer, key: &Key, now: Timestamp) -> Option<Self> {
        let (autoscaler, revision) = (cluster.autoscalers.get(key)?, cluster.revisions.get_live(key)?);
        if !is_child(&*autoscaler, &*revision) {
            return None;
        }
        let service = Key::from_label(&*revision, keys::SERVICE).and_then(|key| cluster.services.get(&key));
        let overrides = service.as_ref().map(|service| service.annotations());
        let can_stand_by = revision.status().is_some_and(|status| status.standby_mode.is_some());
        let (pod_limit, pod_limit_changed) = pod_limit(cluster, &revision);
        let target = ScaleTarget::find(cluster, links, &revision);
        Some(Self {
            pod_limit,
            pod_limit_changed,
            is_room_needed: match revision.routing_state() {
                RoutingState::Reserve => !target.is_empty() && is_room_needed(cluster, links, &revision),
                _ => can_stand_by && is_quota_needed(cluster, &revision, now),
            },
            target,
            hpa: cluster.hpas.get(key).filter(|hpa| is_child(&**hpa, &*autoscaler)),
            ..Self::without_children(cluster.config(), autoscaler, revision, overrides, now)
        })
    }

    /// `overrides` are the annotations of the Revision's Service.
    pub(crate) fn without_children(
        config: Arc<Config>,
        autoscaler: Arc<PodAutoscaler>,
        revision: Arc<Revision>,
        overrides: Option<&Entries>,
        now: Timestamp,
    ) -> Self {
        let selection =
            PolicySelection::of(&config.autoscaler, autoscaler.annotations(), overrides.unwrap_or(&Entries::new()));
        let mut bounds = Bounds::read(&selection.live, &config.autoscaler, &Faults::default().root());
        if autoscaler.spec.reachability == Some(Reachability::Unreachable) {
            lift_min_scale(&mut bounds);
        }
        let (key, (target, hpa, is_room_needed, pod_limit, pod_limit_changed)) =
            (Key::of(&*revision), Default::default());
        Self {
            key,
            now,
            config,
            autoscaler,
            revision,
            target,
            hpa,
            selection,
            bounds,
            is_room_needed,
            pod_limit,
            pod_limit_changed,
        }
    }

    pub(crate) fn live_policy(&self) -> &str {
        policy_name(self.config.autoscaler.class_of(&self.selection.live))
    }

    pub(crate) fn shadow_policy(&self) -> Option<&str> {
        Some(policy_name(self.config.autoscaler.class_of(self.selection.shadow.as_ref()?)))
    }

    /// The count last decided on.
    pub(crate) fn desired(&self) -> u32 {
        self.stored_desired().or(self.target.desired()).unwrap_or(0)
    }

    pub(crate) fn stored_desired(&self) -> Option<u32> {
        Some(self.autoscaler.status()?.desired_scale?.unsigned_abs())
    }

    /// How the Revision's last pod stands by, if it does.
    pub(crate) fn standby_mode(&self) -> Option<Mode> {
        self.revision.status()?.standby_mode.filter(|_| !self.target.is_shared())
    }

    /// The standby last decided on.
    pub(crate) fn standby(&self) -> Option<&StandbyStatus> {
        self.autoscaler.status()?.standby.as_ref()
    }

    /// How many instances are ready, and not in standby.
    pub fn awake(&self) -> u32 {
        if self.standby().is_some() { 0 } else { self.target.ready() }
    }

    /// Whether `ebb plugin record` is running.
    pub(crate) fn is_recorded(&self) -> bool {
        self.selection.record_until.is_some_and(|until| self.now < until)
    }

    pub(crate) fn is_reachable(&self) -> bool {
        self.autoscaler.spec.reachability != Some(Reachability::Unreachable)
    }

    /// Whether the Revision is the newest of its Configuration, and no Route uses it yet.
    pub(crate) fn is_pending(&self) -> bool {
        self.autoscaler.spec.reachability.is_none()
    }

    pub(crate) fn age(&self) -> Duration {
        self.autoscaler.creation_timestamp().map_or(Duration::ZERO, |created| elapsed(created.0, self.now))
    }

    pub(crate) fn progress_deadline(&self) -> Duration {
        self.config.deployment.progress_deadline(self.revision.annotations())
    }

    /// How much of the progress deadline has passed. The deadline starts again when a Route comes to use the Revision,
    /// and when a rollout gives it room.
    pub(crate) fn waited(&self) -> Duration {
        let routed = self.revision.routing_changed().filter(|_| self.revision.routing_state() == RoutingState::Active);
        self.age().min(routed.max(self.pod_limit_changed).map_or(Duration::MAX, |start| elapsed(start, self.now)))
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.is_reachable() && self.waited() >= self.progress_deadline()
    }
}
