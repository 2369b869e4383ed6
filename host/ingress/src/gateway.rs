//! The ports of a gateway's Service.

use ebb_api::status::Condition;
use ebb_kube::dynamic::Subscription;
use ebb_sandbox::ingress::Gateway;
use k8s_openapi::api::core::v1::ServicePort;

use crate::{backends, input};

/// `None` if the Service does not exist.
pub async fn ports(subscription: &Subscription, gateway: &Gateway) -> Result<Option<Vec<ServicePort>>, Condition> {
    let service = backends::service(subscription, &input::key(&gateway.service)).await?;
    Ok(service.map(|service| service.spec.and_then(|spec| spec.ports).unwrap_or_default()))
}

pub fn http_port(ports: &[ServicePort]) -> Option<&ServicePort> {
    let is_named = |port: &&ServicePort| matches!(port.name.as_deref(), Some("http" | "http2"));
    ports.iter().find(|port| port.port == 80).or_else(|| ports.iter().find(is_named))
}

pub fn https_port(ports: &[ServicePort]) -> Option<&ServicePort> {
    ports
        .iter()
        .find(|port| port.port == 443)
        .or_else(|| ports.iter().find(|port| port.name.as_deref() == Some("https")))
}
