//! Decides whether a Wasm Revision may share the runner. It may only if that changes nothing that it has asked for.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    autoscaling::{DELEGATED, PolicySelection, policy_name},
    keys, quantity,
    serving::Revision,
    status::HasConditions,
    wasm::{ISOLATIONS, Isolation},
};
use ebb_kube::{
    Cluster, Key,
    dynamic::{Selector, Unavailable, WatchScope},
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ObjectMeta};

use super::{injection, network_policy, obstacle::Obstacle, template};
use crate::{context::Reconciliation, runner};

/// Queues the Revision again when a Namespace or a NetworkPolicy changes that bears on the answer.
pub async fn check(pass: &Reconciliation<'_>, revision: &Revision) -> Result<(), Obstacle> {
    let (cluster, isolates_pods) = (&pass.cluster, pass.cluster.environment.capabilities.isolates_pods);
    annotation(revision)?;
    template::check(revision, isolates_pods)?;
    hpa(cluster, revision)?;
    if !isolates_pods {
        return Ok(());
    }
    memory(revision, runner::memory_bytes(pass, &Key::of(revision).namespace))?;
    let own = namespace(pass, &Key::of(revision).namespace).await?;
    injection::check(revision, &own)?;
    network_policy::check(pass, revision, &own, &namespace(pass, SYSTEM_NAMESPACE).await?).await
}

fn annotation(revision: &Revision) -> Result<(), Obstacle> {
    match revision.annotations().get(keys::ISOLATION).and_then(|text| ISOLATIONS.parse(text.trim())) {
        Some(Isolation::Pod) => {
            Err(Obstacle::new("Requested", format!("it has {}: pod", keys::ISOLATION), "remove that annotation"))
        }
        _ => Ok(()),
    }
}

/// A HorizontalPodAutoscaler scales a Deployment by what its pods use.
fn hpa(cluster: &Cluster, revision: &Revision) -> Result<(), Obstacle> {
    let (key, config, none) = (Key::of(revision), cluster.config(), Entries::new());
    let autoscaler = cluster.autoscalers.get(&key);
    let service = Key::from_label(revision, keys::SERVICE).and_then(|key| cluster.services.get(&key));
    let selection = PolicySelection::of(
        &config.autoscaler,
        autoscaler.as_ref().map_or(revision.annotations(), |autoscaler| autoscaler.annotations()),
        service.as_ref().map_or(&none, |service| service.annotations()),
    );
    let has_hpa = policy_name(config.autoscaler.class_of(&selection.live)) == "hpa"
        || autoscaler.is_some_and(|autoscaler| autoscaler.condition(DELEGATED).is_true())
        || cluster.hpas.get(&key).is_some();
    match has_hpa && cluster.environment.capabilities.has_hpas {
        true => Err(Obstacle::new(
            "HorizontalPodAutoscaler",
            "a HorizontalPodAutoscaler scales it",
            "choose another policy",
        )),
        false => Ok(()),
    }
}

/// The other half of the runner is for the other revisions and for compiling.
fn memory(revision: &Revision, runner_bytes: u64) -> Result<(), Obstacle> {
    let limit = revision.spec.pod.containers.first().and_then(|container| quantity::limit(container, "memory"));
    let most = runner_bytes / 2;
    match limit.map(quantity::whole).filter(|limit| *limit > most) {
        Some(_) => Err(Obstacle::new(
            "MemoryLimit",
            format!("its memory limit is over the {} MiB that the runner gives to one instance", most >> 20),
            "lower resources.limits.memory, or have the operator raise runner-memory-limit in config-deployment, \
             and any quota or LimitRange that holds it lower",
        )),
        None => Ok(()),
    }
}

/// With the label that the API server gives to every Namespace, even if the watch has not brought this one yet.
async fn namespace(pass: &Reconciliation<'_>, name: &str) -> Result<ObjectMeta, Unavailable> {
    let found = pass.subscription.list(WatchScope::of("v1", "Namespace"), Selector::Object(Key::new("", name))).await?;
    let mut metadata = found.first().and_then(|it| it.parse::<Namespace>()).map(|it| it.metadata).unwrap_or_default();
    metadata.labels.get_or_insert_default().insert("kubernetes.io/metadata.name".into(), name.into());
    Ok(metadata)
}
