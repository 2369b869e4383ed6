//! The Service `ebb-gateway`, in each namespace where a gateway delivers to the proxies.
//!
//! Gateways take backends only from a route's own namespace, and Contour takes no ExternalName. So it has no selector,
//! and its endpoints are written here.

use std::net::IpAddr;

use ebb_api::{
    ingress::{BACKEND, BACKEND_PORTS, BackendPort},
    status::Condition,
};
use ebb_kube::{
    Key,
    dynamic::{KindName, Selector, Subscription},
    managed::{
        Desired, ManagedObjects, {self},
    },
    queue::{BLOCKED_RETRY, Outcome},
};
use serde_json::{Value, json};

use super::{Ingresses, Task, backends, reconcile::Memory};

pub fn kinds() -> [KindName; 2] {
    [("v1".into(), "Service".into()), ("discovery.k8s.io/v1".into(), "EndpointSlice".into())]
}

/// A gateway would reject a route to a Service that does not exist yet.
pub async fn wait_for(subscription: &Subscription, namespace: &str) -> Result<(), Condition> {
    let [service, _] = kinds();
    match subscription.list(managed::scope(&service), Selector::Object(Key::new(namespace, BACKEND))).await?.is_empty()
    {
        true => Err(Condition::waiting(
            "Uninitialized",
            format!("Waiting for ebb's Service {BACKEND}. Nothing else may have that name."),
        )),
        false => Ok(()),
    }
}

pub async fn reconcile(
    ingresses: &Ingresses,
    namespace: &str,
    subscription: &Subscription,
    memory: &mut Memory,
) -> Outcome {
    let cluster = &ingresses.context.cluster;
    let is_needed = !cluster.ingresses.related(&Key::new(namespace, "")).is_empty();
    let linger = memory.note_presence(is_needed);
    if !ingresses.is_leading() {
        return Ok(linger);
    }
    let wanted = if is_needed { objects(namespace, &backends::proxies(cluster)) } else { Vec::new() };
    let managed =
        ManagedObjects { client: &cluster.client, subscription, owner: &Task::ProxyService(namespace.into()).owner() };
    memory.kinds.extend(kinds());
    let trouble = managed.apply(&wanted).await?;
    managed.prune(&memory.kinds, &wanted).await?;
    let lasting = trouble.clone().filter(|condition| !condition.message.ends_with("being terminated"));
    lasting.iter().for_each(|condition| tracing::warn!("{}", condition.message));
    tell(ingresses, namespace, lasting);
    Ok(trouble.map(|_| BLOCKED_RETRY).or(linger))
}

/// Lets the KIngresses that need the Service say why it cannot be written.
pub fn tell(ingresses: &Ingresses, namespace: &str, failure: Option<Condition>) {
    let before = match failure.clone() {
        Some(condition) => ingresses.proxy_service_failures.lock().insert(namespace.into(), condition),
        None => ingresses.proxy_service_failures.lock().remove(namespace),
    };
    if before != failure {
        let users = ingresses.context.cluster.ingresses.related(&Key::new(namespace, ""));
        users.iter().for_each(|ingress| ingresses.queue.add(Task::Ingress(Key::of(&**ingress))));
    }
}

fn objects(namespace: &str, proxies: &[IpAddr]) -> Vec<Desired> {
    let ports = |number: fn(&BackendPort) -> u16| {
        Value::from_iter(BACKEND_PORTS.iter().map(|port| {
            let protocol = if port.h2c { "kubernetes.io/h2c" } else { "http" };
            json!({"name": port.name, "port": number(port), "protocol": "TCP", "appProtocol": protocol})
        }))
    };
    // The type is stated so that a change to it is repaired.
    let spec = json!({"type": "ClusterIP", "ports": ports(|port| port.number)});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": BACKEND}, "spec": spec});
    let slice = proxies.first().map(|first| {
        let family = if first.is_ipv6() { "IPv6" } else { "IPv4" };
        let labels = json!({"kubernetes.io/service-name": BACKEND, "endpointslice.kubernetes.io/managed-by": "ebb.dev"});
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"namespace": namespace, "name": format!("{BACKEND}-{}", family.to_lowercase()), "labels": labels},
            "addressType": family,
            "endpoints": Value::from_iter(proxies.iter().map(|address| json!({"addresses": [address], "conditions": {"ready": true}}))),
            "ports": ports(BackendPort::target),
        })
    });
    slice.into_iter().chain([service]).map(Desired::whole).collect()
}
