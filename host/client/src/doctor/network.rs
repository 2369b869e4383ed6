//! Checks of the path from a host name to the proxy.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

use ebb_api::{
    SYSTEM_NAMESPACE,
    config::Config,
    ingress::{CLASS_SUFFIX, EBB_CLASS, INTERNAL_SERVICE, Ingress, LoadBalancer, Visibility},
    pod::Pod,
    status::HasConditions,
};
use ebb_kube::Key;
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client, api::ListParams, core::Selector};
use tokio::{net::lookup_host, time::timeout};

use super::{
    config_maps::entries,
    finding::{Finding, Findings, REINSTALL, fault, faults_or, good, unknown},
};

/// How many KIngresses are named, and how many domains are looked up.
const MAX_SAMPLES: usize = 5;

const DNS_TIMEOUT: Duration = Duration::from_secs(5);

async fn config(client: &Client) -> anyhow::Result<Config> {
    let read = Config::default().with_map("config-network", &entries(client, "config-network").await?);
    read.map_err(|faults| anyhow::anyhow!("config-network: {faults}"))
}

async fn ingresses(client: &Client) -> kube::Result<Vec<Ingress>> {
    Ok(Api::<Ingress>::all(client.clone()).list(&ListParams::default()).await?.items)
}

/// The Service of a KIngress's public gateway. Only the class's plugin knows it, and reports it in the status.
fn gateway(ingress: &Ingress) -> Option<Key> {
    service_of(ingress.status.as_ref()?.public_load_balancer.as_ref()?)
}

fn service_of(balancer: &LoadBalancer) -> Option<Key> {
    let mut labels = balancer.ingress.first()?.domain_internal.split('.');
    let (name, namespace) = labels.next().zip(labels.next())?;
    Some(Key::new(namespace, name))
}

fn public_host(ingress: &Ingress) -> Option<&String> {
    ingress.spec.rules.iter().find(|rule| rule.visibility == Visibility::Public)?.hosts.first()
}

async fn service(client: &Client, key: &Key) -> kube::Result<Option<Service>> {
    Api::namespaced(client.clone(), &key.namespace).get_opt(&key.name).await
}

async fn lacks_pods(client: &Client, key: &Key, service: &Service) -> kube::Result<bool> {
    let Some(selector) = service.spec.as_ref().and_then(|spec| spec.selector.clone()) else { return Ok(false) };
    let chosen = ListParams::default().labels_from(&Selector::from_iter(selector));
    Ok(!Api::<Pod>::namespaced(client.clone(), &key.namespace).list(&chosen).await?.iter().any(Pod::is_ready))
}

/// The Service's external addresses, each an IP address or a name.
fn addresses(service: &Service) -> Vec<String> {
    let balancers = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    let given = balancers.into_iter().flatten().filter_map(|one| one.ip.clone().or(one.hostname.clone()));
    given.chain(service.spec.iter().flat_map(|spec| spec.external_ips.iter().flatten().cloned())).collect()
}

/// Checks the local gateways' Services, and ebb's Services except the public one.
async fn internal_services(client: &Client, ingresses: &[Ingress]) -> Findings {
    let own = [INTERNAL_SERVICE, "ebb-controller", "ebb-metrics"].map(|name| Key::new(SYSTEM_NAMESPACE, name));
    let local = ingresses.iter().filter_map(|one| service_of(one.status.as_ref()?.private_load_balancer.as_ref()?));
    let mut findings = Vec::new();
    for key in BTreeSet::from_iter(local.chain(own)) {
        match service(client, &key).await? {
            None => findings.push(missing(&key)),
            Some(service) if lacks_pods(client, &key, &service).await? => findings.push(fault(
                format!("The Service {key} has no ready pod."),
                format!("Compare its selector with `kubectl -n {} get pods --show-labels`.", key.namespace),
            )),
            Some(_) => {}
        }
    }
    Ok(findings)
}

fn missing(key: &Key) -> Finding {
    let is_own = key.namespace == SYSTEM_NAMESPACE;
    let fix = if is_own { REINSTALL } else { "Install the gateway, or correct its config map." };
    fault(format!("The Service {key} is missing."), fix)
}

pub async fn gateways(client: &Client) -> Findings {
    let (ingresses, network) = (ingresses(client).await?, config(client).await?.network);
    let class = network.ingress_class;
    let mut keys = BTreeSet::from_iter(ingresses.iter().filter(|one| public_host(one).is_some()).filter_map(gateway));
    let mut findings = Vec::new();
    if class == EBB_CLASS {
        keys.insert(Key::new(SYSTEM_NAMESPACE, "ebb"));
    } else if ingresses.iter().all(|one| one.class() != class) {
        findings.push(unknown(format!("No Service uses the class {} yet.", class.trim_end_matches(CLASS_SUFFIX))));
    }
    for key in keys {
        let Some(service) = service(client, &key).await? else {
            findings.push(missing(&key));
            continue;
        };
        if lacks_pods(client, &key, &service).await? {
            let fix = format!("Start the gateway, or correct the selector: `kubectl -n {} get pods`.", key.namespace);
            findings.push(fault(format!("The Service {key} has no ready pod."), fix));
        }
        let has_selector = service.spec.as_ref().is_some_and(|spec| spec.selector.is_some());
        if !has_selector && network.allowed_gateways == Default::default() {
            let message = format!("The Service {key} has no selector, so the proxy refuses that gateway's requests.");
            findings.push(fault(message, "List the gateway's addresses in allowed-gateways of config-network."));
        }
        let kind = service.spec.as_ref().and_then(|spec| spec.type_.as_deref()).unwrap_or_default();
        findings.push(match addresses(&service).join(", ") {
            none if none.is_empty() && kind == "LoadBalancer" => fault(
                format!("The Service {key} has no address."),
                "Install a load balancer, such as MetalLB, or change the Service's type to NodePort.",
            ),
            none if none.is_empty() => good(format!("The Service {key} is of type {kind}.")),
            some => good(format!("The Service {key} is at {some}.")),
        });
    }
    findings.extend(internal_services(client, &ingresses).await?);
    for ingress in ingresses.iter().filter(|one| !one.is_ready()).take(MAX_SAMPLES) {
        let (key, why) = (Key::of(ingress), ingress.ready().unwrap_or_default().message);
        let fix = format!(
            "See that the class {} has its plugin (`kubectl get plugins`) and a running gateway.",
            ingress.class()
        );
        findings.push(fault(format!("The hosts of {key} are not served. {why}"), fix));
    }
    Ok(findings)
}

pub async fn domain(client: &Client) -> Findings {
    let mut domains = entries(client, "config-domain").await?;
    domains.remove("_example");
    let names = Vec::from_iter(domains.into_keys().chain(config(client).await?.network.wildcard_dns));
    let fix = r#"kubectl -n knative-serving patch configmap config-domain -p '{"data":{"example.com":""}}'"#;
    let none = names.is_empty().then(|| fault("There is no domain, so Services answer only inside the cluster.", fix));
    Ok(faults_or(Vec::from_iter(none), format!("Services get names under {}.", names.join(", "))))
}

pub async fn dns(client: &Client) -> Findings {
    let ingresses = ingresses(client).await?;
    // One host stands for the others with the same last two labels.
    let hosts = ingresses.iter().filter_map(|one| Some((public_host(one)?, gateway(one)?)));
    let hosts = BTreeMap::from_iter(hosts.map(|(host, key)| ((Vec::from_iter(host.rsplit('.').take(2)), key), host)));
    let mut findings = Vec::new();
    for ((_, key), host) in hosts.into_iter().take(MAX_SAMPLES) {
        let (given, mut expected) =
            (service(client, &key).await?.as_ref().map(addresses).unwrap_or_default(), Vec::new());
        for address in &given {
            expected.extend(resolve(address).await);
        }
        findings.push(compare_addresses(host, &resolve(host).await, &key, &expected));
    }
    Ok(if findings.is_empty() { vec![unknown("No Service has a public host to look up.")] } else { findings })
}

async fn resolve(host: &str) -> Vec<IpAddr> {
    let found = timeout(DNS_TIMEOUT, lookup_host((host, 80))).await.ok().and_then(Result::ok);
    found.into_iter().flatten().map(|address| address.ip()).collect()
}

fn compare_addresses(host: &str, found: &[IpAddr], gateway: &Key, expected: &[IpAddr]) -> Finding {
    let goal = expected.first().map_or_else(|| format!("the Service {gateway}"), IpAddr::to_string);
    match found.first() {
        None => fault(
            format!("{host} does not resolve on this machine."),
            format!("Point a wildcard record for its domain at {goal}, or set wildcard-dns in config-network."),
        ),
        Some(_) if found.iter().any(|address| expected.contains(address)) => {
            good(format!("{host} resolves to the gateway."))
        }
        Some(other) => {
            unknown(format!("{host} resolves to {other}. That is right only if it passes requests on to {goal}."))
        }
    }
}
