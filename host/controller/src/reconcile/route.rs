//! A Route is a KIngress, and a core Service for each of its names.

mod children;
mod endpoints;
mod traffic;

use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{EBB_CLASS, Ingress, LOAD_BALANCER_READY, LoadBalancer, LoadBalancerAddress, NETWORK_CONFIGURED},
    serving::{ALL_TRAFFIC_ASSIGNED, Address, CERTIFICATE_PROVISIONED, INGRESS_READY, PUBLIC, Route, RouteStatus},
    status::{Reported, Truth, Verdict},
};
use ebb_cache::Key;
use jiff::Timestamp;
use kube::ResourceExt;
pub use traffic::REVISION_MISSING;

use self::endpoints::Endpoints;
use super::{live, retry};
use crate::{
    Controller,
    hub::Progress,
    queue::Outcome,
    write::{Child, is_child},
};

/// The fingerprint of the KIngress that every proxy has served. A proxy that starts later is not ready until it does.
const SERVED: &str = "ebb.dev/served";

/// The class for which ebb wrote a KIngress's status. A change of class leaves the generation as it is.
const REPORTED_FOR: &str = "ebb.dev/class";

const NOT_CONFIGURED: &str = "IngressNotConfigured";

pub async fn reconcile(controller: &Controller, key: &Key) -> Outcome {
    let cluster = &controller.cluster;
    let Some(route) = live(&cluster.routes, key) else { return Ok(None) };
    let mut status = route.next_status();

    // When the new traffic cannot be served, the last that could be stays.
    let assigned = traffic::resolve(cluster, &route).map(|traffic| status.routing.traffic = traffic);
    let published = publish(controller, &route, &mut status).await?;
    let network = match &published {
        Ok(ingress) => readiness(controller, ingress, &mut status).await?,
        Err(verdict) => verdict.clone(),
    };
    let parts = [
        (ALL_TRAFFIC_ASSIGNED, assigned.err().unwrap_or_else(Verdict::good)),
        (INGRESS_READY, network),
        (CERTIFICATE_PROVISIONED, Verdict::new(Truth::True, "TLSNotEnabled", "This Route has no certificate.")),
    ];
    let again = retry(&published).filter(|_| !status.routing.traffic.is_empty());
    status.common.conclude(route.metadata.generation, parts, Timestamp::now());
    cluster.report(&cluster.routes, &*route, status).await?;
    Ok(again)
}

/// Fills in the URLs, and writes the children for the traffic in `status`.
async fn publish(controller: &Controller, route: &Route, status: &mut RouteStatus) -> anyhow::Result<Child<Ingress>> {
    let (cluster, config) = (&controller.cluster, controller.settings.get());
    let mut existing = cluster.core_services.related(&Key::of(route));
    existing.retain(|service| is_child(&**service, route));
    let endpoints = match Endpoints::new(route, &status.routing.traffic, &existing, &config, &controller.site) {
        Ok(endpoints) => endpoints,
        Err(message) => return Ok(Err(Verdict::failed("InvalidHost", message))),
    };
    status.routing.url = Some(endpoints.main.url.clone());
    status.routing.address = Some(Address { url: format!("http://{}", endpoints.main.local_host()) });
    for target in &mut status.routing.traffic {
        target.url = target.tag().and_then(|tag| endpoints.tagged.get(tag)).map(|endpoint| endpoint.url.clone());
    }
    let advice = "There is no domain for this Route, so it answers only inside the cluster. To make it public, add one \
                  to config-domain: kubectl -n knative-serving patch configmap config-domain -p '{\"data\":{\"example.com\":\"\"}}'";
    status.common.inform(PUBLIC, endpoints.lacks_domain.then(|| Verdict::failed("NoDomain", advice)), Timestamp::now());
    if status.routing.traffic.is_empty() {
        return Ok(Err(Verdict::waiting(NOT_CONFIGURED, "There is no ready Revision to send traffic to.")));
    }

    // A name belongs to whoever has its core Service, so a new tag cannot take the hosts of another Route.
    let (mut held, mut blocked) = (Vec::new(), None);
    for endpoint in endpoints.all() {
        let service = children::core_service(route, &endpoint.name, &controller.site)?;
        match cluster.apply(&cluster.core_services, service).await? {
            Ok(_) => held.push(endpoint.name.as_str()),
            Err(verdict) => blocked = blocked.or(Some(verdict)),
        }
    }
    let wanted = children::ingress(route, &status.routing.traffic, &endpoints, &held, &config.network)?;
    let ingress = cluster.apply(&cluster.ingresses, wanted).await?;
    for stale in existing.iter().filter(|service| endpoints.all().all(|endpoint| endpoint.name != service.name_any())) {
        cluster.delete(&**stale).await?;
    }
    Ok(blocked.map_or(ingress, Err))
}

async fn readiness(controller: &Controller, ingress: &Ingress, status: &mut RouteStatus) -> anyhow::Result<Verdict> {
    let fingerprint = ingress.fingerprint();
    let served = match controller.hub.progress(&Key::of(ingress), &fingerprint) {
        Progress::Refused(cause) => {
            Verdict::failed("NotServed", format!("The proxy cannot serve this Route: {cause}."))
        }
        Progress::Awaiting { has_proxy } if status.common.annotations.get(SERVED) != Some(&fingerprint) => {
            let message = match has_proxy {
                false => format!("No proxy is ready. Check the Deployment ebb-proxy in {SYSTEM_NAMESPACE}."),
                true => "Waiting for every proxy to serve this Route.".into(),
            };
            Verdict::waiting(NOT_CONFIGURED, message)
        }
        _ => {
            status.common.annotations.insert(SERVED.into(), fingerprint);
            Verdict::good()
        }
    };

    if ingress.class() != EBB_CLASS {
        let unclaimed = format!("Waiting for a controller of the ingress class {:?}.", ingress.class());
        if ingress.common().is_some_and(|status| status.annotations.contains_key(REPORTED_FOR)) {
            controller.cluster.report(&controller.cluster.ingresses, ingress, Default::default()).await?;
            return Ok(Verdict::waiting(NOT_CONFIGURED, unclaimed));
        }
        let gateway = ingress.ready().unwrap_or_else(|| Verdict::waiting(NOT_CONFIGURED, unclaimed));
        return Ok(if served.status < gateway.status { served } else { gateway });
    }
    let balancer = |name| {
        let address = LoadBalancerAddress { domain_internal: controller.site.service_host(SYSTEM_NAMESPACE, name) };
        Some(LoadBalancer { ingress: vec![address] })
    };
    let mut own = ingress.next_status();
    own.common.annotations.insert(REPORTED_FOR.into(), EBB_CLASS.into());
    (own.public_load_balancer, own.private_load_balancer) = (balancer("ebb"), balancer(children::INTERNAL_SERVICE));
    let parts = [(NETWORK_CONFIGURED, Verdict::good()), (LOAD_BALANCER_READY, served.clone())];
    own.common.conclude(ingress.metadata.generation, parts, Timestamp::now());
    controller.cluster.report(&controller.cluster.ingresses, ingress, own).await?;
    Ok(served)
}
