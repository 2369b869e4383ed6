//! Looks up the Services that KIngresses and gateways are known by.

use std::net::{IpAddr, SocketAddr};

use ebb_api::{
    ingress::{BACKEND_PORTS, Backend, Upstream},
    status::Condition,
};
use ebb_kube::{
    Cluster, Key,
    dynamic::{Selector, Subscription, WatchScope},
};
use ebb_sandbox::ingress::Endpoint;
use k8s_openapi::{
    api::{
        core::v1::{Service, ServicePort, ServiceSpec},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use crate::context::Context;

/// One port of a Service.
pub struct Resolved {
    pub port: u16,
    pub upstream: Upstream,
    pub endpoints: Vec<Endpoint>,
    pub is_external_name: bool,
}

/// One of a Service's pods.
pub struct Member {
    pub address: SocketAddr,
    pub is_ready: bool,
}

/// The addresses of the ready proxies, in order. With none, those that are stopping, which serve while they are used.
pub fn proxies(cluster: &Cluster) -> Vec<IpAddr> {
    let mut pods = cluster.system_pods.all();
    pods.retain(|pod| pod.is_component("proxy") && pod.was_last_seen_ready() && !pod.has_ended());
    let has_ready = pods.iter().any(|pod| pod.is_ready());
    let mut addresses: Vec<_> =
        pods.iter().filter(|pod| pod.is_ready() || !has_ready).filter_map(|pod| pod.status.ip).collect();
    addresses.sort();
    addresses
}

pub async fn service(subscription: &Subscription, key: &Key) -> Result<Option<Service>, Condition> {
    let found = subscription
        .list(WatchScope::of("v1", "Service").within(&key.namespace), Selector::Object(key.clone()))
        .await?;
    Ok(found.first().and_then(|found| found.parse()))
}

pub async fn members(subscription: &Subscription, service: &Key, port: &ServicePort) -> Result<Vec<Member>, Condition> {
    let scope = WatchScope::of("discovery.k8s.io/v1", "EndpointSlice").within(&service.namespace);
    let mut members = Vec::new();
    for slice in subscription
        .list(scope, Selector::Service(service.clone()))
        .await?
        .iter()
        .filter_map(|found| found.parse::<EndpointSlice>())
    {
        let name = port.name.as_deref().unwrap_or_default();
        let number = slice.ports.iter().flatten().find(|port| port.name.as_deref().unwrap_or_default() == name);
        let Some(number) = number.and_then(|port| u16::try_from(port.port?).ok()) else { continue };
        members.extend(slice.endpoints.iter().filter_map(|endpoint| {
            let is_ready = endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false);
            Some(Member { address: SocketAddr::new(endpoint.addresses.first()?.parse().ok()?, number), is_ready })
        }));
    }
    members.sort_by_key(|member| member.address);
    Ok(members)
}

pub async fn resolve(
    context: &Context,
    subscription: &Subscription,
    backend: &Backend,
    wants_endpoints: bool,
) -> Result<Resolved, Condition> {
    let key = Key::new(&backend.service_namespace, &backend.service_name);
    let endpoint = |address: SocketAddr| Endpoint { host: address.ip().to_string(), port: address.port() };
    let missing = |what: String| Condition::failed("BackendMissing", format!("The Service {key} {what}."));
    let no_port = || missing(format!("has no port {}", backend.id().rsplit(':').next().unwrap_or_default()));
    if backend.is_proxy() {
        let own = BACKEND_PORTS.iter().find(|port| backend.service_port == IntOrString::Int(port.number.into()));
        let own = own.ok_or_else(no_port)?;
        let (port, h2c) = (own.number, own.h2c);
        let proxies = proxies(&context.cluster).into_iter().filter(|_| wants_endpoints);
        let endpoints = proxies.map(|address| endpoint((address, own.target()).into())).collect();
        return Ok(Resolved {
            port,
            upstream: Upstream { host: String::new(), port, h2c },
            endpoints,
            is_external_name: false,
        });
    }

    let spec: ServiceSpec = service(subscription, &key)
        .await?
        .and_then(|service| service.spec)
        .ok_or_else(|| missing("does not exist".into()))?;
    let listed = spec.ports.iter().flatten().find(|port| match &backend.service_port {
        IntOrString::Int(number) => port.port == *number,
        IntOrString::String(name) => port.name.as_ref() == Some(name),
    });
    let port = match (listed, &backend.service_port) {
        (Some(port), _) => port.clone(),
        (None, IntOrString::Int(port)) if spec.external_name.is_some() => {
            ServicePort { port: *port, ..ServicePort::default() }
        }
        _ => return Err(no_port()),
    };
    let number = u16::try_from(port.port).unwrap_or_default();
    let protocol = port.app_protocol.as_ref().or(port.name.as_ref()).map_or("", String::as_str);
    let h2c = matches!(protocol.split('-').next(), Some("kubernetes.io/h2c" | "h2c" | "http2" | "grpc"));
    if let Some(host) = spec.external_name {
        let endpoints = vec![Endpoint { host: host.clone(), port: number }];
        return Ok(Resolved {
            port: number,
            upstream: Upstream { host, port: number, h2c },
            endpoints,
            is_external_name: true,
        });
    }

    let address = spec.cluster_ip.filter(|address| address != "None");
    let members =
        if wants_endpoints || address.is_none() { members(subscription, &key, &port).await? } else { Vec::new() };
    let upstream = match address {
        Some(host) => Upstream { host, port: number, h2c },
        // The name of a headless Service leads to its pods themselves.
        None => {
            let port = members.first().map_or(number, |member| member.address.port());
            Upstream { host: context.cluster.environment.service_host(&key.namespace, &key.name), port, h2c }
        }
    };
    let ready = members.iter().filter(|member| member.is_ready && wants_endpoints);
    Ok(Resolved {
        port: number,
        upstream,
        endpoints: ready.map(|member| endpoint(member.address)).collect(),
        is_external_name: false,
    })
}
