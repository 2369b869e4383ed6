//! Divides a pod's probes between the helper and the kubelet.

use ebb_api::serving::RevisionSpec;
use ebb_link::helper::{self, Action};
use k8s_openapi::{
    api::core::v1::{PodSpec, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};

/// Takes the helper's probe out of `pod`. Also returns whether that alone decides if the pod is ready.
pub fn divide(pod: &mut PodSpec, spec: &RevisionSpec) -> (helper::Probe, bool) {
    // Knative takes a scheme in any case, and Kubernetes does not.
    let all = pod
        .containers
        .iter_mut()
        .flat_map(|one| [&mut one.readiness_probe, &mut one.liveness_probe, &mut one.startup_probe]);
    all.filter_map(|probe| probe.as_mut()?.http_get.as_mut()?.scheme.as_mut())
        .for_each(|scheme| scheme.make_ascii_uppercase());
    let mut own = Probe::default();
    if let Some(serving) = pod.containers.get_mut(spec.serving_index()) {
        let probes = [&mut serving.readiness_probe, &mut serving.liveness_probe, &mut serving.startup_probe];
        probes.into_iter().flatten().for_each(|probe| aim(probe, spec.port()));
        own = serving.readiness_probe.take_if(|probe| suits_helper(probe)).unwrap_or_default();
    }
    // The kubelet's default of 10 seconds would hold up every cold start.
    for probe in pod.containers.iter_mut().filter_map(|container| container.readiness_probe.as_mut()) {
        probe.period_seconds = probe.period_seconds.filter(|seconds| *seconds > 0).or(Some(1));
    }
    let is_alone =
        pod.containers.iter().all(|container| container.readiness_probe.is_none() && container.startup_probe.is_none());
    (for_helper(own, spec.port(), spec.is_h2c()), is_alone)
}

/// A probe with no port, or with the name of the serving port, means that port.
fn aim(probe: &mut Probe, serving_port: u16) {
    let ports = [probe.http_get.as_mut().map(|get| &mut get.port), probe.tcp_socket.as_mut().map(|tcp| &mut tcp.port)];
    for port in ports.into_iter().flatten().filter(|port| !matches!(port, IntOrString::Int(1..))) {
        *port = IntOrString::Int(serving_port.into());
    }
    probe.grpc.iter_mut().filter(|grpc| grpc.port == 0).for_each(|grpc| grpc.port = serving_port.into());
}

fn suits_helper(probe: &Probe) -> bool {
    let hosts = [probe.http_get.as_ref().map(|get| &get.host), probe.tcp_socket.as_ref().map(|tcp| &tcp.host)];
    let is_own = hosts.into_iter().flatten().flatten().all(|host| matches!(&**host, "" | "localhost" | "127.0.0.1"));
    is_own && probe.exec.is_none() && probe.http_get.as_ref().is_none_or(|get| get.scheme.as_deref() != Some("HTTPS"))
}

/// An unset period stays 0, and an exec probe becomes one of the app's port.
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
    let count = |value: Option<i32>, default| {
        value.and_then(|value| u32::try_from(value).ok()).filter(|value| *value > 0).unwrap_or(default)
    };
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
