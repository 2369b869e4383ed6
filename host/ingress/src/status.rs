//! Whether a KIngress is ready, and if not, why.

use std::{collections::BTreeMap, time::Duration};

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{
        EBB_CLASS, INTERNAL_SERVICE, Ingress, IngressStatus, LAST_READY, LOAD_BALANCER_READY, LoadBalancer,
        LoadBalancerAddress, NETWORK_CONFIGURED, REPORTED_FOR, UPSTREAMS,
    },
    names,
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::{Key, dynamic::Subscription, queue::Outcome};
use ebb_sandbox::ingress::Visibility;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Ingresses, probe,
    reconcile::{Memory, Standing},
};

/// A hash of what was last seen to work. It is not probed again, so a restart of anything unsettles no status.
const PROVED: &str = "ebb.dev/proved";

/// A gateway may reject an object until it has also seen what that refers to.
const REJECTION_GRACE: Duration = Duration::from_secs(3);

/// Most new KIngresses are ready within this time, and so need only one status.
const FIRST_DELAY: Duration = Duration::from_secs(2);

pub const WAITING: &str = "Uninitialized";

pub async fn report(
    ingresses: &Ingresses,
    ingress: &Ingress,
    standings: &BTreeMap<&str, Standing>,
    subscription: &Subscription,
    memory: &mut Memory,
) -> Outcome {
    let (context, class) = (&ingresses.context, ingress.class());
    let Some(standing) = standings.get(class) else {
        memory.probing = None;
        return hand_over(ingresses, ingress).await;
    };
    let (plan, mut status) = (&standing.plan, ingress.next_status());
    let notes = &mut status.common.annotations;
    notes.insert(REPORTED_FOR.into(), class.into());
    if standing.kingress.is_some() {
        notes.remove(UPSTREAMS);
        notes.extend(
            (!standing.upstreams.is_empty())
                .then(|| (UPSTREAMS.into(), serde_json::json!(standing.upstreams).to_string())),
        );
    }

    memory.rejected_since = plan.rejected.as_ref().map(|_| memory.rejected_since.unwrap_or_else(Instant::now));
    let grace = memory.rejected_since.and_then(|since| REJECTION_GRACE.checked_sub(since.elapsed()));
    let rejected = plan.rejected.clone().map(|condition| {
        if grace.is_some() { Condition::waiting(condition.reason, condition.message) } else { condition }
    });
    let unreachable = ingresses.proxy_service_failures.lock().get(&Key::of(ingress).namespace).cloned();
    let unreachable = unreachable.filter(|_| class != EBB_CLASS && ebb_kube::indexes::needs_proxy_service(ingress));
    let configured = unreachable.or(plan.trouble.clone()).or(rejected).unwrap_or_else(Condition::ok);

    let proof = names::hash(format!("{class} {} {:?} {:?}", standing.hash, plan.gateways, notes.get(UPSTREAMS)));
    let reached = if configured.is_true() {
        let is_proved = notes.get(PROVED) == Some(&proof);
        // The proxies learn of the upstreams from the status.
        let is_told = ingress.noted(UPSTREAMS) == notes.get(UPSTREAMS).map(String::as_str);
        let served = match is_told {
            true => context.links.served(ingress, is_proved),
            false => Condition::waiting(WAITING, "Waiting for the proxies."),
        };
        let probed = probe::condition(ingresses, ingress, standing, is_proved, subscription, memory).await;
        if probed.status < served.status { probed } else { served }
    } else {
        memory.probing = None;
        Condition::waiting(WAITING, "")
    };
    match reached.is_true() {
        true => notes.extend([(PROVED.into(), proof), (LAST_READY.into(), class.into())]),
        false => drop(notes.remove(PROVED)),
    }

    let balancer = |visibility, own| {
        let gateway =
            plan.gateways.iter().find(|gateway| gateway.visibility == visibility).map(|gateway| &gateway.service);
        let (namespace, name) =
            gateway.map_or((SYSTEM_NAMESPACE, own), |service| (service.namespace.as_str(), service.name.as_str()));
        let address = LoadBalancerAddress {
            domain_internal: context.cluster.environment.service_host(namespace, name),
            ..Default::default()
        };
        Some(LoadBalancer { ingress: vec![address] })
    };
    status.public_load_balancer = balancer(Visibility::External, "ebb");
    status.private_load_balancer = balancer(Visibility::ClusterLocal, INTERNAL_SERVICE);
    let is_progress =
        configured.is_true() && reached.status == ConditionStatus::Unknown && standing.upstreams.is_empty();
    if ingress.status.is_none()
        && is_progress
        && let Some(rest) = FIRST_DELAY.checked_sub(memory.unreported_since.get_or_insert_with(Instant::now).elapsed())
    {
        return Ok(Some(rest));
    }
    let parts = [(NETWORK_CONFIGURED, configured), (LOAD_BALANCER_READY, reached)];
    status.common.set_conditions(ingress.metadata.generation, parts, Timestamp::now());
    context.cluster.ingresses.update_status(ingress, status).await?;
    Ok(grace)
}

/// For a KIngress whose objects cannot be written. The status of a class that somebody else serves is theirs.
pub async fn report_failure(ingresses: &Ingresses, key: &Key, condition: Condition) {
    let context = &ingresses.context;
    let ingress = context.cluster.ingresses.get(key);
    let Some(ingress) = ingress.filter(|ingress| context.plugins.classes.is_claimed(ingress.class())) else { return };
    let mut status = ingress.next_status();
    status.common.annotations.insert(REPORTED_FOR.into(), ingress.class().into());
    status.common.set_conditions(ingress.metadata.generation, [(NETWORK_CONFIGURED, condition)], Timestamp::now());
    if let Err(error) = context.cluster.ingresses.update_status(&*ingress, status).await {
        tracing::debug!("cannot write the status of the KIngress {key}: {error:#}");
    }
}

/// For a class that somebody else serves, ebb only clears away what it wrote for an earlier one.
async fn hand_over(ingresses: &Ingresses, ingress: &Ingress) -> Outcome {
    let mut status = ingress.next_status();
    if ingress.noted(REPORTED_FOR).is_some() {
        let mut kept = status.common.annotations;
        kept.retain(|key, _| key == LAST_READY || key == UPSTREAMS);
        status = IngressStatus::default();
        status.common.annotations = kept;
    } else if ingress.is_ready() && ingress.noted(LAST_READY).is_some() {
        status.common.annotations.retain(|key, _| key != LAST_READY && key != UPSTREAMS);
    } else {
        return Ok(None);
    }
    let cluster = &ingresses.context.cluster;
    tracing::debug!("leaving {} to the controller of its class", Key::of(ingress));
    cluster.ingresses.update_status(ingress, status).await.map(|()| None)
}
