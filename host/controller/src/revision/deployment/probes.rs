//! Divides a pod's probes between the helper and the kubelet, so that no long period delays a start.

use ebb_api::serving::RevisionSpec;
use ebb_link::{
    helper::{self, STARTED_PATH},
    probe::for_helper,
};
use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction, PodSpec, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};

/// Added to the time that a startup probe allows, since the helper starts after the app, and the kubelet sees a success
/// late.
const HELPER_LAG_SECONDS: i32 = 2;

/// The longest period of a readiness probe that the kubelet runs. A kubelet that has been up for less than a probe's
/// period waits a random part of that period before the first try, which would delay a start on a new node.
const MAX_READINESS_PERIOD_SECONDS: i32 = 10;

pub struct HelperProbes {
    pub readiness: helper::Probe,
    pub startup: Option<helper::Probe>,
    /// Whether these probes alone decide if the pod is ready.
    pub is_complete: bool,
}

/// Takes the helper's probes out of `pod`.
pub fn take_helper_probes(pod: &mut PodSpec, spec: &RevisionSpec) -> HelperProbes {
    // Knative takes a scheme in any case, and Kubernetes does not.
    let all = pod
        .containers
        .iter_mut()
        .flat_map(|one| [&mut one.readiness_probe, &mut one.liveness_probe, &mut one.startup_probe]);
    all.filter_map(|probe| probe.as_mut()?.http_get.as_mut()?.scheme.as_mut())
        .for_each(|scheme| scheme.make_ascii_uppercase());
    let (mut readiness, mut startup) = (Probe::default(), None);
    if let Some(serving) = pod.containers.get_mut(spec.serving_index()) {
        let probes = [&mut serving.readiness_probe, &mut serving.liveness_probe, &mut serving.startup_probe];
        probes.into_iter().flatten().for_each(|probe| default_port(probe, spec.port()));
        readiness = serving.readiness_probe.take_if(|probe| helper_can_run(probe)).unwrap_or_default();
        startup = serving.startup_probe.take_if(|probe| helper_can_run(probe));
    }
    let is_complete =
        pod.containers.iter().all(|container| container.readiness_probe.is_none() && container.startup_probe.is_none());
    if let Some((serving, startup)) = pod.containers.get_mut(spec.serving_index()).zip(startup.as_ref()) {
        serving.startup_probe = Some(through_helper(startup));
    }
    // The kubelet's default of 10 seconds would hold up every cold start.
    for probe in pod.containers.iter_mut().filter_map(|container| container.readiness_probe.as_mut()) {
        probe.period_seconds = Some(positive_or(probe.period_seconds, 1));
    }
    pod.containers.iter_mut().for_each(probe_every_second);
    HelperProbes {
        readiness: for_helper(readiness, spec.port(), spec.is_h2c()),
        // Kubernetes defines an HTTP probe as HTTP/1.1. Only Knative's readiness probe follows the port's protocol.
        startup: startup.map(|probe| for_helper(probe, spec.port(), false)),
        is_complete,
    }
}

/// The kubelet still restarts an app that does not start in time, and holds back the liveness probe until it has. The
/// kubelet asks the helper rather than the app, which may be too busy with its first request to answer.
fn through_helper(startup: &Probe) -> Probe {
    let port = IntOrString::Int(helper::PORT.into());
    Probe {
        http_get: Some(HTTPGetAction { port, path: Some(STARTED_PATH.into()), ..HTTPGetAction::default() }),
        initial_delay_seconds: startup.initial_delay_seconds,
        period_seconds: Some(1),
        failure_threshold: Some(seconds_allowed(startup).saturating_add(HELPER_LAG_SECONDS)),
        termination_grace_period_seconds: startup.termination_grace_period_seconds,
        ..Probe::default()
    }
}

/// Has the kubelet try every second until the container is ready, and restart it no sooner than it would have.
fn probe_every_second(container: &mut Container) {
    if let Some(startup) = container.startup_probe.as_mut().filter(|probe| period(probe) > 1) {
        (startup.failure_threshold, startup.period_seconds) = (Some(seconds_allowed(startup)), Some(1));
    }
    let Some(readiness) = container.readiness_probe.as_mut().filter(|probe| has_long_period(probe)) else { return };
    if container.startup_probe.is_none() && container.liveness_probe.is_none() {
        // The kubelet runs the readiness probe as soon as this passes, and from then on keeps to the period.
        let (period_seconds, success_threshold, failure_threshold) = (Some(1), Some(1), Some(i32::MAX));
        container.startup_probe =
            Some(Probe { period_seconds, success_threshold, failure_threshold, ..readiness.clone() });
        limit_period(readiness, MAX_READINESS_PERIOD_SECONDS);
    } else {
        limit_period(readiness, 1);
    }
}

/// Shortens the period to at most `max` seconds, and raises the thresholds to match. The failure threshold is sized for
/// tries that time out, so that a pod that hangs keeps its traffic no longer than it would have.
fn limit_period(readiness: &mut Probe, max: i32) {
    let period = period(readiness);
    if period <= max {
        return;
    }
    let tries = |seconds: i32, each_try: i32| seconds.saturating_add(each_try - 1) / each_try;
    let seconds_passing = (positive_or(readiness.success_threshold, 1) - 1).saturating_mul(period);
    let seconds_failing = seconds_allowed(readiness);
    readiness.period_seconds = Some(max);
    readiness.success_threshold = Some(tries(seconds_passing, max).saturating_add(1));
    readiness.failure_threshold = Some(tries(seconds_failing, longest_try(readiness)));
}

/// The seconds for which a probe may fail, after its initial delay.
pub fn seconds_allowed(probe: &Probe) -> i32 {
    positive_or(probe.failure_threshold, 3).saturating_mul(longest_try(probe))
}

/// The kubelet begins no try before the last one has ended.
fn longest_try(probe: &Probe) -> i32 {
    period(probe).max(positive_or(probe.timeout_seconds, 1))
}

/// As the kubelet reads it.
fn period(probe: &Probe) -> i32 {
    positive_or(probe.period_seconds, 10)
}

fn has_long_period(readiness: &Probe) -> bool {
    readiness.period_seconds > Some(1)
}

fn positive_or(value: Option<i32>, default: i32) -> i32 {
    value.filter(|value| *value > 0).unwrap_or(default)
}

/// A probe with no port, or with the name of the serving port, means that port.
fn default_port(probe: &mut Probe, serving_port: u16) {
    let ports = [probe.http_get.as_mut().map(|get| &mut get.port), probe.tcp_socket.as_mut().map(|tcp| &mut tcp.port)];
    for port in ports.into_iter().flatten().filter(|port| !matches!(port, IntOrString::Int(1..))) {
        *port = IntOrString::Int(serving_port.into());
    }
    probe.grpc.iter_mut().filter(|grpc| grpc.port == 0).for_each(|grpc| grpc.port = serving_port.into());
}

fn helper_can_run(probe: &Probe) -> bool {
    let hosts = [probe.http_get.as_ref().map(|get| &get.host), probe.tcp_socket.as_ref().map(|tcp| &tcp.host)];
    let is_local = hosts.into_iter().flatten().flatten().all(|host| matches!(&**host, "" | "localhost" | "127.0.0.1"));
    is_local && probe.exec.is_none() && probe.http_get.as_ref().is_none_or(|get| get.scheme.as_deref() != Some("HTTPS"))
}
