//! Turns a Kubernetes probe into the form in which a helper runs it.

use k8s_openapi::{api::core::v1::Probe, apimachinery::pkg::util::intstr::IntOrString};

use crate::helper::{self, Action};

/// An unset period stays 0, and an exec probe becomes a TCP probe of the app's port.
pub fn for_helper(probe: Probe, app_port: u16, is_h2c: bool) -> helper::Probe {
    let number = |port| match port {
        IntOrString::Int(number) => u16::try_from(number).unwrap_or(app_port),
        IntOrString::String(_) => app_port,
    };
    let (action, port) = match (probe.http_get, probe.grpc, probe.tcp_socket) {
        (Some(get), ..) => {
            let headers = get.http_headers.into_iter().flatten().map(|header| (header.name, header.value)).collect();
            let port = number(get.port);
            (Action::Http { path: get.path.unwrap_or_default(), headers, h2c: is_h2c && port == app_port }, port)
        }
        (_, Some(grpc), _) => {
            (Action::Grpc { service: grpc.service.unwrap_or_default() }, number(IntOrString::Int(grpc.port)))
        }
        (.., tcp) => (Action::Tcp, tcp.map_or(app_port, |tcp| number(tcp.port))),
    };
    let count = |value: Option<i32>, default: i32| value.filter(|value| *value > 0).unwrap_or(default).unsigned_abs();
    helper::Probe {
        action,
        port,
        initial_delay_seconds: count(probe.initial_delay_seconds, 0),
        period_seconds: count(probe.period_seconds, 0),
        timeout_seconds: count(probe.timeout_seconds, 1),
        success_threshold: count(probe.success_threshold, 1),
        failure_threshold: count(probe.failure_threshold, 3),
    }
}
