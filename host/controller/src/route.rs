//! Reconciles a Route into a KIngress, and a core Service for the Route and for each of its tags.

mod children;
mod domain;
mod hosts;
mod loading;
mod rollout_duration;
mod strategy;
#[cfg(test)]
mod tests;
mod traffic;
mod warmup;

use std::time::Duration;

use ebb_api::{
    ingress::{Ingress, NOT_CONFIGURED, Visibility},
    keys, names, rollout,
    serving::{ALL_TRAFFIC_ASSIGNED, Address, CERTIFICATE_PROVISIONED, INGRESS_READY, PUBLIC, Route, RouteStatus},
    status::{Condition, HasConditions, READY},
};
use ebb_kube::{
    Key,
    children::Child,
    queue::{ReconcileResult, soonest},
    restore::is_restored,
};
use kube::ResourceExt;

use self::{
    hosts::{Endpoints, NameHosts},
    rollout_duration::{RolloutInputs, TimedRollouts},
    warmup::Pace,
};
pub use self::{loading::LOADING, traffic::REVISION_MISSING};
use crate::{
    certificates::{self, Certificates, Wanted},
    children::retry_after,
    context::Reconciliation,
    kingress,
    revision::trial,
    rollouts::Rollouts,
};

pub async fn reconcile(pass: &Reconciliation<'_>, key: &Key) -> ReconcileResult {
    let Some(route) = pass.cluster.routes.get_live(key) else {
        pass.scaling.warmups.withdraw(key);
        pass.rollout_meters.take(key);
        return Ok(None);
    };
    let mut status = route.cloned_status();
    traffic::leave_failed_trials(&pass.cluster, key, &mut status.routing.traffic);
    let (mut rollouts, next_call) = strategy::advance(pass, &route, &status.routing.traffic).await;
    let (assigned, next_step) = assign_traffic(pass, &route, &rollouts, &mut status);
    let limit_ends = strategy::store(pass, &route, &mut rollouts, assigned.is_true(), &mut status);
    strategy::report_outcome(&rollouts, &mut status.common, pass.now);
    let (ingress, certificate) = publish(pass, &route, &mut status).await?;
    let network = match &ingress {
        Ok(ingress) => kingress::readiness(pass, ingress, &mut status.common.annotations),
        Err(condition) => condition.clone(),
    };
    let rolling = strategy::progress(&rollouts).or_else(|| TimedRollouts::read(&status.common.annotations).condition());
    let rolling = rolling.filter(|_| !network.is_false());
    let conditions = [
        (ALL_TRAFFIC_ASSIGNED, strategy::withdrawal(&route, &rollouts).unwrap_or(assigned)),
        (INGRESS_READY, rolling.unwrap_or(network)),
        (CERTIFICATE_PROVISIONED, certificate),
    ];
    let retry = retry_after(&ingress).filter(|_| !status.routing.traffic.is_empty());
    status.common.set_conditions(route.metadata.generation, conditions, pass.now);
    // Each move of traffic starts from the traffic in the stored status.
    let is_needed = route.status().is_some_and(|stored| !stored.routing.traffic.is_empty());
    if is_needed || !pass.throttle.defers(&*route, &status, &status.common.condition(READY)) {
        pass.cluster.routes.update_status(&*route, status).await?;
    }
    strategy::record_withdrawals(&pass.cluster, &route, &rollouts).await?;
    Ok(soonest([retry, next_step, next_call, limit_ends]))
}

/// Sets the traffic in `status`, which stays as it is while the spec's cannot be served. Returns the condition
/// `AllTrafficAssigned`, and when to move the traffic further.
fn assign_traffic(
    pass: &Reconciliation,
    route: &Route,
    rollouts: &Rollouts,
    status: &mut RouteStatus,
) -> (Condition, Option<Duration>) {
    let (cluster, key) = (&pass.cluster, Key::of(route));
    let outcome = match traffic::resolve(cluster, route, rollouts) {
        Err(condition) => {
            strategy::return_traffic(&mut status.routing.traffic, rollouts);
            (condition, None)
        }
        Ok(resolved) => {
            let inputs = RolloutInputs {
                spec: &route.spec.traffic,
                served: &status.routing.traffic,
                configuration_of: &|name| {
                    let revision = cluster.revisions.get(&key.sibling(name)).filter(|it| !trial::has_failed(it))?;
                    revision.labels().get(keys::CONFIGURATION).cloned()
                },
                duration: cluster.config().network.rollout_duration(route.annotations()),
                now: pass.now,
            };
            let before = TimedRollouts::read(&status.common.annotations);
            let (traffic, after) = match rollout::strategy(route.annotations()) {
                Some(_) => (strategy::split(inputs.spec, resolved, rollouts), TimedRollouts::default()),
                None => before.advance(resolved, &inputs),
            };
            // The runner loads a Revision that is out of use only once the Route serves it.
            let is_returning =
                inputs.spec.iter().filter_map(|target| rollouts.for_target(target)).any(|it| it.percent == 0);
            if let Some(waiting) =
                loading::wait_for_runner(pass, &key, inputs.served, &traffic).filter(|_| !is_returning)
            {
                pass.scaling.warmups.withdraw(&key);
                return (waiting, None);
            }
            let next_step = after.condition().map(|_| rollout_duration::step_interval(inputs.duration));
            let is_rolling =
                next_step.is_some() || before.condition().is_some() || strategy::progress(rollouts).is_some();
            let pace = match is_rolling {
                _ if strategy::is_urgent(rollouts) => Pace::Urgent,
                true => Pace::Gradual,
                false => Pace::Whole,
            };
            if let Some((waiting, recheck)) = warmup::wait_for_pods(pass, route, inputs.served, &traffic, pace) {
                status.routing.traffic = warmup::traffic_while_waiting(inputs.served, traffic);
                return (waiting, Some(recheck));
            }
            after.write(&mut status.common.annotations);
            status.routing.traffic = traffic;
            (Condition::ok(), next_step)
        }
    };
    pass.scaling.warmups.withdraw(&key);
    outcome
}

/// Fills in the URLs, and writes the children for the traffic in `status`. Returns the KIngress, and the condition
/// `CertificateProvisioned`.
async fn publish(
    pass: &Reconciliation<'_>,
    route: &Route,
    status: &mut RouteStatus,
) -> anyhow::Result<(Child<Ingress>, Condition)> {
    let cluster = &pass.cluster;
    let (ingress, services) = (cluster.ingresses.get(&Key::of(route)), children::core_services_of(cluster, route));
    let fallback = domain::fallback(pass, ingress.as_deref()).await;
    let endpoints = match Endpoints::new(cluster, route, &status.routing.traffic, &services, fallback.as_deref()) {
        Ok(endpoints) => endpoints,
        Err(message) => {
            return Ok((Err(Condition::failed("InvalidHost", message)), Certificates::not_enabled().condition));
        }
    };
    let wanted = Vec::from_iter(endpoints.all().flat_map(|one| wanted_certificates(route, one)));
    let certificates = certificates::reconcile(pass, route, wanted, &route.condition(CERTIFICATE_PROVISIONED)).await?;

    let local_url = |endpoint: &NameHosts| {
        let (host, secure) = (endpoint.local_host(), format!("https://{}", endpoint.local_host()));
        // Callers follow the address at once, so it changes only when HTTPS is served. It then stays through the
        // changes during which the KIngress is not ready.
        let is_served =
            ingress.as_ref().is_some_and(|it| it.is_ready() && it.spec.tls.iter().any(|tls| tls.covers(host)));
        let was_served = route.status().is_some_and(|stored| {
            let mut urls = stored.routing.traffic.iter().filter_map(|target| target.url.as_ref());
            urls.any(|url| *url == secure) || stored.routing.address.as_ref().is_some_and(|it| it.url == secure)
        });
        if certificates.covers(host) && (is_served || was_served) { secure } else { format!("http://{host}") }
    };
    let url = |endpoint: &NameHosts| match &endpoint.public_host {
        Some(host) => kingress::url(cluster, host, certificates.covers(host)),
        None => local_url(endpoint),
    };
    status.routing.url = Some(url(&endpoints.main));
    status.routing.address = Some(Address::new(local_url(&endpoints.main), Some(route)));
    for target in &mut status.routing.traffic {
        target.url = target.tag().and_then(|tag| endpoints.tagged.get(tag)).map(url);
    }
    status.common.set_info_condition(PUBLIC, endpoints.lacks_domain.then(|| domain::missing(cluster)), pass.now);

    let applied = match &status.routing.traffic[..] {
        [] => {
            // While the first pod starts, so that only the KIngress remains afterwards. A backup may still bring the
            // core Service, with the label that makes the Route private. A refusal is reported once there is traffic.
            if services.is_empty() && !is_restored(route) && traffic::has_starting_pod(cluster, route) {
                children::apply_core_services(cluster, route, &endpoints, &certificates, None, &services).await?;
            }
            Err(Condition::waiting(NOT_CONFIGURED, "There is no ready Revision to send traffic to."))
        }
        traffic => {
            children::apply(cluster, route, traffic, &endpoints, &certificates, ingress.as_deref(), &services).await?
        }
    };
    Ok((applied, certificates.condition))
}

fn wanted_certificates(route: &Route, endpoint: &NameHosts) -> impl Iterator<Item = Wanted> {
    let prefix = format!("route-{}", route.uid().unwrap_or_default());
    let name =
        if endpoint.name == route.name_any() { prefix } else { format!("{prefix}-{:.8}", names::hash(&endpoint.name)) };
    let local = Wanted {
        name: format!("{name}-local"),
        hosts: endpoint.local_hosts.to_vec(),
        visibility: Visibility::ClusterLocal,
    };
    let public =
        endpoint.public_host.clone().map(|host| Wanted { name, hosts: vec![host], visibility: Visibility::Public });
    public.into_iter().chain([local])
}
