//! Which probes show that a gateway serves a KIngress: one for each host, port and ready pod.

use ebb_api::{ingress::BACKEND, status::Condition};
use ebb_kube::dynamic::Subscription;
use ebb_sandbox::ingress::Gateway;

use super::request::Probe;
use crate::{
    backends,
    gateway::{http_port, https_port, ports},
    input::{self, Prepared},
};

/// `settings` says where an operator chooses the gateway.
pub async fn probes(
    subscription: &Subscription,
    gateway: &Gateway,
    Prepared { kingress, hash, .. }: &Prepared,
    settings: &str,
) -> Result<Vec<Probe>, Condition> {
    let rules = || kingress.rules.iter().filter(|rule| rule.visibility == gateway.visibility);
    let (key, mut probes) = (input::key(&gateway.service), Vec::new());
    if rules().next().is_none() {
        return Ok(probes);
    }
    let missing = |what: &str| {
        Condition::failed(
            "GatewayMissing",
            format!("The gateway's Service {key} {what}. Install the gateway, or see {settings}."),
        )
    };
    let ports = ports(subscription, gateway).await?.ok_or_else(|| missing("does not exist"))?;
    for (rule, host) in Vec::from_iter(rules().flat_map(|rule| rule.hosts.iter().map(move |host| (rule, host)))) {
        // The first half of the paths are for probes, and the last of that half is the most general.
        let Some(path) = rule.paths.get((rule.paths.len() / 2).saturating_sub(1)) else { continue };
        let has_tls = kingress.tls.iter().any(|tls| tls.hosts.contains(host));
        let https = has_tls.then(|| https_port(&ports).ok_or_else(|| missing("has no port 443"))).transpose()?;
        let http = http_port(&ports).or(https).ok_or_else(|| missing("has no port 80"))?;
        for port in [Some(http), https.filter(|https| *https != http)].into_iter().flatten() {
            let mut pods = backends::pod_endpoints(subscription, &key, port).await?;
            pods.retain(|pod| pod.is_ready);
            if pods.is_empty() {
                return Err(Condition::waiting(
                    "GatewayDown",
                    format!("The gateway's Service {key} has no ready pod."),
                ));
            }
            probes.extend(pods.iter().map(|pod| Probe {
                address: pod.address,
                host: host.clone(),
                path: if path.prefix == "/" { "/healthz".into() } else { path.prefix.clone() },
                headers: path.match_headers.clone(),
                hash: hash.into(),
                is_https: Some(port) == https,
                proxy_protocol: gateway.proxy_protocol,
                reaches_proxy: path.splits.iter().all(|split| split.service.name == BACKEND),
            }));
        }
    }
    Ok(probes)
}
