//! Probes.

use k8s_openapi::{
    api::core::v1::{Container, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    container::{Role, one_of},
    fields::require_feature,
};
use crate::{config::Features, faults::Path};

pub fn check_all(container: &Container, role: Role, features: &Features, path: &Path) {
    for (name, probe) in [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
        ("startupProbe", &container.startup_probe),
    ] {
        let (Some(probe), path) = (probe, path.field(name)) else { continue };
        match role {
            Role::Init => path.refuse("an init container cannot have probes"),
            Role::Sidecar => require_feature("multi-container-probing", features, &path),
            Role::Serving => {}
        }
        check_action(probe, container, role, &path);
        for (field, value) in [
            ("initialDelaySeconds", probe.initial_delay_seconds),
            ("periodSeconds", probe.period_seconds),
            ("timeoutSeconds", probe.timeout_seconds),
            ("successThreshold", probe.success_threshold),
            ("failureThreshold", probe.failure_threshold),
        ] {
            path.field(field).within(value, 0, i32::MAX.into());
        }
        if name != "readinessProbe" {
            path.field("successThreshold").within(probe.success_threshold, 0, 1);
        }
    }
}

fn check_action(probe: &Probe, container: &Container, role: Role, path: &Path) {
    let actions = [probe.http_get.is_some(), probe.tcp_socket.is_some(), probe.grpc.is_some(), probe.exec.is_some()];
    if actions.into_iter().filter(|is_set| *is_set).count() != 1 {
        path.refuse("needs exactly one of httpGet, tcpSocket, grpc and exec");
    }
    let check_port = |field: &str, port: &IntOrString| match port {
        IntOrString::Int(number) => path.field(field).within(Some(*number), (role != Role::Serving).into(), 65535),
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            if !name.is_empty() && !ports.any(|port| port.name.as_ref() == Some(name)) {
                path.field(field).expected("a number, or the name of this container's port", name);
            }
        }
    };
    if let Some(action) = &probe.http_get {
        check_port("httpGet.port", &action.port);
        one_of(&action.scheme.as_deref().map(str::to_uppercase), &["HTTP", "HTTPS"], &path.field("httpGet.scheme"));
    }
    if let Some(action) = &probe.tcp_socket {
        check_port("tcpSocket.port", &action.port);
    }
    if let Some(action) = &probe.grpc {
        check_port("grpc.port", &IntOrString::Int(action.port));
    }
    if probe.exec.as_ref().is_some_and(|action| action.command.as_ref().is_none_or(Vec::is_empty)) {
        path.field("exec.command").require("");
    }
}
