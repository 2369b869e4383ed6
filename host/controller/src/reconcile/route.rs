//! A Route is a KIngress, and a core Service for each of its names.

mod children;
mod endpoints;
mod rollout;
mod traffic;
mod warmup;

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Context as _;
use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{INTERNAL_SERVICE, Ingress, LoadBalancer, NOT_CONFIGURED},
    keys, names,
    serving::{ALL_TRAFFIC_ASSIGNED, Address, CERTIFICATE_PROVISIONED, INGRESS_READY, PUBLIC, Route, RouteStatus},
    status::{Condition, HasConditions, READY},
};
use ebb_kube::{
    Key,
    children::Child,
    dynamic::Subscription,
    owners::{is_child, is_orphan_of},
    queue::{Outcome, soonest},
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
pub use traffic::REVISION_MISSING;

use self::{
    endpoints::{Endpoint, Endpoints},
    rollout::{Moment, Rollouts},
};
use super::{
    Pace,
    certificates::{
        Provision, {self},
    },
    exposure, retry,
    revision::trial,
};
use crate::context::Context;

/// For a Route with many tags.
const WRITES_AT_ONCE: usize = 8;

pub async fn reconcile(context: &Context, subscription: &Subscription, pace: &Pace, key: &Key) -> Outcome {
    let cluster = &context.cluster;
    let Some(route) = cluster.routes.get_live(key) else {
        context.scaling.warmups.withdraw(key);
        return Ok(None);
    };
    let (mut status, mut provision) = (route.next_status(), Provision::none());

    let (assigned, next_step) = assign(context, &route, &mut status);
    let published = publish(context, subscription, &route, &mut status, &mut provision).await?;
    let network = match &published {
        Ok(ingress) => exposure::readiness(context, ingress, &mut status.common.annotations),
        Err(condition) => condition.clone(),
    };
    let rolling = Rollouts::read(&status.common.annotations).condition().filter(|_| !network.is_false());
    let parts = [
        (ALL_TRAFFIC_ASSIGNED, assigned),
        (INGRESS_READY, rolling.unwrap_or(network)),
        (CERTIFICATE_PROVISIONED, provision.condition),
    ];
    let again = retry(&published).filter(|_| !status.routing.traffic.is_empty());
    status.common.set_conditions(route.metadata.generation, parts, Timestamp::now());
    // The next move of traffic starts from the last that was written.
    let is_needed = route.status().is_some_and(|stored| !stored.routing.traffic.is_empty());
    if is_needed || !pace.holds_back(&*route, &status.common.condition(READY)) {
        cluster.routes.update_status(&*route, status).await?;
    }
    Ok(soonest([again, next_step]))
}

/// Sets the traffic in `status`, and says when to move it on. While the new cannot be served, the last that could stays.
fn assign(context: &Context, route: &Route, status: &mut RouteStatus) -> (Condition, Option<Duration>) {
    let (cluster, key) = (&context.cluster, Key::of(route));
    traffic::leave_failed_trials(cluster, &key, &mut status.routing.traffic);
    let outcome = match traffic::resolve(cluster, route) {
        Err(condition) => (condition, None),
        Ok(resolved) => {
            let moment = Moment {
                spec: &route.spec.traffic,
                served: &status.routing.traffic,
                configuration_of: &|name| {
                    let revision = cluster.revisions.get(&key.sibling(name)).filter(|it| !trial::has_failed(it))?;
                    revision.labels().get(keys::CONFIGURATION).cloned()
                },
                duration: context.cluster.config().network.rollout_duration(route.annotations()),
                now: Timestamp::now(),
            };
            let before = Rollouts::read(&status.common.annotations);
            let (traffic, after) = before.advance(resolved, &moment);
            let next_step = after.condition().map(|_| rollout::step(moment.duration));
            let is_rolling = next_step.is_some() || before.condition().is_some();
            if let Err(condition) = warmup::prepare(context, route, moment.served, &traffic, is_rolling) {
                status.routing.traffic = warmup::meanwhile(moment.served, traffic);
                return (condition, Some(warmup::POLL));
            }
            after.write(&mut status.common.annotations);
            status.routing.traffic = traffic;
            (Condition::ok(), next_step)
        }
    };
    context.scaling.warmups.withdraw(&key);
    outcome
}

/// Fills in the URLs, and writes the children for the traffic in `status`.
async fn publish(
    context: &Context,
    subscription: &Subscription,
    route: &Route,
    status: &mut RouteStatus,
    provision: &mut Provision,
) -> anyhow::Result<Child<Ingress>> {
    let (cluster, key) = (&context.cluster, Key::of(route));
    let (current, mut existing) = (cluster.ingresses.get(&key), cluster.core_services.related(&key));
    existing.retain(|service| is_child(&**service, route) || is_orphan_of(&**service, route));
    let fallback = wildcard_domain(context, subscription, current.as_deref()).await.or(context
        .cluster
        .environment
        .default_domain
        .clone());
    let endpoints = match Endpoints::new(context, route, &status.routing.traffic, &existing, fallback.as_deref()) {
        Ok(endpoints) => endpoints,
        Err(message) => return Ok(Err(Condition::failed("InvalidHost", message))),
    };

    let prefix = format!("route-{}", route.uid().unwrap_or_default());
    let secret = |one: &Endpoint| {
        if one.name == key.name { prefix.clone() } else { format!("{prefix}-{:.8}", names::hash(&one.name)) }
    };
    let hosts =
        endpoints.all().filter_map(|endpoint| Some((endpoint.public_host.clone()?, secret(endpoint)))).collect();
    *provision =
        certificates::provide(context, subscription, route, hosts, &route.condition(CERTIFICATE_PROVISIONED)).await?;
    let url = |endpoint: &Endpoint| match &endpoint.public_host {
        Some(host) => exposure::url(context, host, provision.covers(host)),
        None => format!("http://{}", endpoint.local_host()),
    };
    status.routing.url = Some(url(&endpoints.main));
    status.routing.address = Some(Address { url: format!("http://{}", endpoints.main.local_host()) });
    for target in &mut status.routing.traffic {
        target.url = target.tag().and_then(|tag| endpoints.tagged.get(tag)).map(url);
    }
    status.common.set_info_condition(PUBLIC, endpoints.lacks_domain.then(|| no_domain(context)), Timestamp::now());
    if status.routing.traffic.is_empty() {
        return Ok(Err(Condition::waiting(NOT_CONFIGURED, "There is no ready Revision to send traffic to.")));
    }

    // A local gateway takes over once it is ready.
    let proven = current
        .as_ref()
        .filter(|ingress| ingress.is_ready())
        .and_then(|ingress| host_of(&ingress.status.as_ref()?.private_load_balancer));
    let gateway = proven.or_else(|| existing.first()?.spec.as_ref()?.external_name.clone());
    let gateway =
        gateway.unwrap_or_else(|| context.cluster.environment.service_host(SYSTEM_NAMESPACE, INTERNAL_SERVICE));

    // A name belongs to whoever has its core Service, so a new tag cannot take the hosts of another Route.
    let mut wanted = Vec::new();
    for endpoint in endpoints.all() {
        let current = existing.iter().find(|service| service.name_any() == endpoint.name).map(|service| &**service);
        wanted.push(cluster.core_services.apply_child(children::core_service(
            route,
            &endpoint.name,
            current,
            &gateway,
        )?));
    }
    let applied: Vec<_> = stream::iter(wanted).buffered(WRITES_AT_ONCE).try_collect().await?;
    let held = endpoints.all().zip(&applied).filter(|(_, child)| child.is_ok());
    let held: Vec<_> = held.map(|(endpoint, _)| endpoint.name.as_str()).collect();
    let blocked = applied.into_iter().find_map(Result::err);
    let wanted = children::ingress(context, route, &status.routing.traffic, &endpoints, &held, provision)?;
    let ingress = cluster.ingresses.apply_child(wanted).await?;
    for stale in existing.iter().filter(|service| endpoints.all().all(|endpoint| endpoint.name != service.name_any())) {
        cluster
            .core_services
            .delete(&**stale)
            .await
            .with_context(|| format!("cannot delete the Service {:?}", stale.name_any()))?;
    }
    Ok(blocked.map_or(ingress, Err))
}

fn host_of(balancer: &Option<LoadBalancer>) -> Option<String> {
    Some(balancer.as_ref()?.ingress.first()?.domain_internal.clone()).filter(|host| !host.is_empty())
}

/// `IP.sslip.io` or the like, with the address of the public gateway's load balancer.
async fn wildcard_domain(context: &Context, subscription: &Subscription, ingress: Option<&Ingress>) -> Option<String> {
    let suffix = context.cluster.config().network.wildcard_dns.clone()?;
    let host = host_of(&ingress?.status.as_ref()?.public_load_balancer)?;
    let mut labels = host.split('.');
    let (name, namespace) = labels.next().zip(labels.next())?;
    let balancers =
        ebb_ingress::service(subscription, &Key::new(namespace, name)).await.ok()??.status?.load_balancer?.ingress?;
    let address = balancers.iter().find_map(|balancer| balancer.ip.as_ref()?.parse::<Ipv4Addr>().ok())?;
    Some(format!("{address}.{suffix}"))
}

fn no_domain(context: &Context) -> Condition {
    let advice = match context.cluster.config().network.wildcard_dns {
        Some(_) => {
            "wildcard-dns needs the gateway's load balancer to have an IPv4 address. Wait for that, or add a domain"
        }
        None => "To make it public, add one",
    };
    let command = r#"kubectl -n knative-serving patch configmap config-domain -p '{"data":{"example.com":""}}'"#;
    let message = format!(
        "There is no domain for this Route, so it answers only inside the cluster. {advice} to config-domain: {command}"
    );
    Condition::failed("NoDomain", message)
}
