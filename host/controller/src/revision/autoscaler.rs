//! A Revision's PodAutoscaler. A user's edits to its annotations stay until the Revision's annotations change.

use ebb_api::{
    Entries,
    autoscaling::{
        ACTIVE, Bounds, POLICY_HEALTHY, PodAutoscaler, PodAutoscalerSpec, PolicySelection, RESERVATION_RESTORED,
        RESERVATION_RETURNED, Reachability, ScaleTargetRef,
    },
    config::Config,
    faults::Faults,
    keys, names,
    serving::{Revision, RevisionStatus, RoutingState},
    status::{Condition, HasConditions, READY},
};
use ebb_autoscaler::{ScaleTarget, pod_limit};
use ebb_kube::{Cluster, Key, children::Child, failures::RECONCILE_FAILED, owners::child_of};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::node_pulls;

/// A hash of the annotations that were last copied from the Revision.
const INHERITED: &str = "ebb.dev/inherited";

pub async fn reconcile(
    cluster: &Cluster,
    revision: &Revision,
    status: &RevisionStatus,
) -> anyhow::Result<Child<PodAutoscaler>> {
    let wanted = desired(revision, status, &cluster.config());
    let found = match cluster.autoscalers.create_child(&wanted).await? {
        Ok(found) => found,
        blocked => return Ok(blocked),
    };
    let is_inherited = found.annotations().get(INHERITED) == wanted.annotations().get(INHERITED);
    if is_inherited && found.spec == wanted.spec {
        return Ok(Ok(found));
    }
    let mut patch = json!({"spec": wanted.spec});
    patch["spec"]["reachability"] = json!(wanted.spec.reachability);
    if !is_inherited {
        let stale =
            found.annotations().keys().filter(|key| keys::is_scaling(key)).map(|key| (key.clone(), Value::Null));
        let fresh = wanted.annotations().iter().map(|(key, value)| (key.clone(), json!(value)));
        patch["metadata"]["annotations"] = stale.chain(fresh).collect();
    }
    Ok(Ok(cluster.autoscalers.patch(&*found, patch).await?))
}

/// Copies the counts and the info conditions that a Revision shows of its scaling.
pub fn copy_status(autoscaler: &PodAutoscaler, status: &mut RevisionStatus, now: Timestamp) {
    let Some(scaling) = autoscaler.status() else { return };
    (status.actual_replicas, status.desired_replicas) = (scaling.actual_scale, scaling.desired_scale);
    status.standby.clone_from(&scaling.standby);
    for name in [ACTIVE, POLICY_HEALTHY, RESERVATION_RETURNED, RESERVATION_RESTORED] {
        status.common.set_info_condition(name, scaling.common.find(name).map(|named| named.condition.clone()), now);
    }
}

/// Present while the scaling loop cannot make its writes.
pub fn failure(autoscaler: &PodAutoscaler) -> Option<Condition> {
    Some(autoscaler.condition(READY)).filter(|ready| ready.reason == RECONCILE_FAILED)
}

/// Whether the scaling loop has yet to decide for the first time, and will want a pod whatever the policy says.
pub fn will_start_with_pod(cluster: &Cluster, revision: &Revision, status: &RevisionStatus) -> bool {
    let found = cluster.autoscalers.get(&Key::of(revision));
    if revision.routing_state() != RoutingState::Active || found.as_ref().is_some_and(|it| it.status.is_some()) {
        return false;
    }
    let (config, none) = (cluster.config(), Entries::new());
    let autoscaler = found.unwrap_or_else(|| desired(revision, status, &config).into());
    let service = Key::from_label(revision, keys::SERVICE).and_then(|key| cluster.services.get(&key));
    let overrides = service.as_ref().map_or(&none, |service| service.annotations());
    let selection = PolicySelection::of(&config.autoscaler, autoscaler.annotations(), overrides);
    let bounds = Bounds::read(&selection.live, &config.autoscaler, &Faults::default().root());
    bounds.initial.max(bounds.min) > 0 && pod_limit(cluster, revision).0.max.is_none()
}

/// Whether pods are wanted and there is no Deployment to make them.
pub fn awaits_deployment(cluster: &Cluster, autoscaler: &PodAutoscaler) -> bool {
    let deployment = Key::of(autoscaler).sibling(&autoscaler.spec.scale_target_ref.name);
    autoscaler.status().and_then(|status| status.desired_scale) > Some(0)
        && cluster.deployments.get(&deployment).is_none()
        && !cluster.revisions.get(&Key::of(autoscaler)).is_some_and(|revision| revision.is_shared())
}

/// False for a change to only the queue's length, the policy's state or a recording, all of which change often.
pub fn affects_revision(old: &PodAutoscaler, new: &PodAutoscaler) -> bool {
    let scale = |autoscaler: &PodAutoscaler| {
        autoscaler.status().map(|status| (status.actual_scale, status.desired_scale, status.standby.clone()))
    };
    (&old.metadata.uid, &old.metadata.annotations, &old.spec, old.common(), scale(old))
        != (&new.metadata.uid, &new.metadata.annotations, &new.spec, new.common(), scale(new))
}

fn desired(revision: &Revision, status: &RevisionStatus, config: &Config) -> PodAutoscaler {
    let mut annotations = revision.annotations().clone();
    annotations.retain(|key, _| keys::is_scaling(key));
    // Only a pod can show that the image exists, and no traffic may move to the Revision before that.
    let initial_scale = || Bounds::read(&annotations, &config.autoscaler, &Faults::default().root()).initial;
    if node_pulls::awaits_pod(status) && initial_scale() == 0 {
        annotations.retain(|key, _| !keys::INITIAL_SCALE.contains(key));
        annotations.insert(keys::INITIAL_SCALE.preferred().into(), "1".into());
    }
    annotations.insert(INHERITED.into(), names::hash(json!(annotations).to_string()));
    PodAutoscaler {
        metadata: child_of(revision, &revision.name_any(), revision.pod_labels(), annotations),
        spec: PodAutoscalerSpec {
            container_concurrency: revision.spec.concurrency_limit().into(),
            scale_target_ref: ScaleTargetRef {
                api_version: "apps/v1".into(),
                kind: "Deployment".into(),
                name: ScaleTarget::name(revision),
            },
            reachability: match revision.routing_state() {
                RoutingState::Pending => None,
                RoutingState::Active => Some(Reachability::Reachable),
                RoutingState::Reserve => Some(Reachability::Unreachable),
            },
            protocol_type: if revision.spec.is_h2c() { "h2c" } else { "http1" }.into(),
        },
        status: None,
    }
}
