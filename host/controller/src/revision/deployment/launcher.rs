//! Puts the launcher in each container of an app that can stand by, and sends the kubelet's probes through the helper.

use std::collections::BTreeMap;

use ebb_api::{
    serving::RevisionSpec,
    standby::{Entrypoint, LAUNCHER_DIRECTORY, LAUNCHER_VOLUME},
    variables::{escape, expand},
};
use ebb_launcher::{ATTACH, Config, INSTALL, INSTALLED, PROGRAM, RUN, SOCKET};
use ebb_link::{
    helper::{self, KubeletProbe, PROBE_PATH, ProbeKind, Standby},
    probe::for_helper,
};
use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction, PodSpec, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{from_value, json};

use super::probes::seconds_allowed;

/// Without this, the cluster autoscaler keeps a node for the sake of the volume's contents.
pub const EVICTABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// How long a stopped app may take to start: at least, and if no probe would restart it for taking too long.
const MIN_START_SECONDS: u32 = 30;
const UNPROBED_START_SECONDS: u32 = 600;

/// `pod` has the app's containers, with their final probes and hooks. Returns the helper's settings.
pub fn add_to_app(
    pod: &mut PodSpec,
    spec: &RevisionSpec,
    stops: bool,
    entrypoints: &BTreeMap<String, Entrypoint>,
) -> anyhow::Result<Standby> {
    let start_seconds = pod.containers.iter().filter_map(seconds_to_start).max();
    let mut settings = Standby {
        stops,
        port: ebb_link::standby::PORT,
        socket: SOCKET.into(),
        containers: pod.containers.iter().map(|container| container.name.clone()).collect(),
        probes: Vec::new(),
        start_seconds: start_seconds.map_or(UNPROBED_START_SECONDS, |seconds| seconds.max(MIN_START_SECONDS)),
    };
    settings.containers.swap(0, spec.serving_index());
    for container in &mut pod.containers {
        let entrypoint = entrypoints.get(&container.name);
        let config = serde_json::to_string(&Config {
            socket: SOCKET.into(),
            container: container.name.clone(),
            stop_signal: entrypoint.and_then(|entrypoint| entrypoint.stop_signal.clone()),
            grace_seconds: spec.timeout().unsigned_abs(),
            probes: redirect_probes(container, spec.port(), &mut settings.probes)?,
        })?;
        if let Some(command) = Entrypoint::command_line(entrypoint, container) {
            (container.command, container.args) =
                (Some(vec![INSTALLED.into(), RUN.into(), escape(&config)]), Some(command));
        } else {
            container.lifecycle.get_or_insert_default().post_start =
                from_value(json!({"exec": {"command": [INSTALLED, ATTACH, config]}}))?;
            pod.share_process_namespace = Some(true);
        }
        mount(container, true)?;
        keep_right_to_signal(container);
    }
    pod.volumes.get_or_insert_default().push(from_value(json!({"name": LAUNCHER_VOLUME, "emptyDir": {}}))?);
    Ok(settings)
}

/// The helper must then be the pod's first container: the kubelet starts the next one only when this hook has ended. An
/// init container would take a second longer.
pub fn add_to_helper(helper: &mut Container) -> serde_json::Result<()> {
    helper.lifecycle = from_value(json!({"postStart": {"exec": {"command": [PROGRAM, INSTALL, INSTALLED]}}}))?;
    mount(helper, false)
}

fn mount(container: &mut Container, is_read_only: bool) -> serde_json::Result<()> {
    let mount =
        json!({"name": LAUNCHER_VOLUME, "mountPath": LAUNCHER_DIRECTORY, "readOnly": is_read_only.then_some(true)});
    container.volume_mounts.get_or_insert_default().push(from_value(mount)?);
    Ok(())
}

/// An app that may change its user would otherwise get no signal from the launcher, which keeps the first user.
fn keep_right_to_signal(container: &mut Container) {
    let added = container.security_context.as_mut().and_then(|context| context.capabilities.as_mut()?.add.as_mut());
    if let Some(added) =
        added.filter(|added| added.iter().any(|it| it == "SETUID") && !added.iter().any(|it| it == "KILL"))
    {
        added.push("KILL".into());
    }
}

/// The time before the liveness probe would begin, if a probe can restart the container.
fn seconds_to_start(container: &Container) -> Option<u32> {
    let delay = |probe: &Probe| probe.initial_delay_seconds.unwrap_or(0);
    let startup = container.startup_probe.as_ref().map(|probe| delay(probe).saturating_add(seconds_allowed(probe)));
    Some(startup.max(container.liveness_probe.as_ref().map(delay))?.unsigned_abs())
}

/// Adds the container's probes to `all`. Returns the commands of its exec probes, by their position there.
fn redirect_probes(
    container: &mut Container,
    app_port: u16,
    all: &mut Vec<KubeletProbe>,
) -> anyhow::Result<BTreeMap<usize, Vec<String>>> {
    // The kubelet expands a probe's command with the variables as they are written in the pod.
    let variables = container.env.iter().flatten().map(|it| (it.name.clone(), it.value.clone().unwrap_or_default()));
    let (variables, mut commands) = (variables.collect(), BTreeMap::new());
    let Container { startup_probe, readiness_probe, liveness_probe, name, .. } = container;
    for (probe, is_liveness) in [(startup_probe, false), (readiness_probe, false), (liveness_probe, true)] {
        let Some(probe) = probe.as_mut().filter(|probe| is_about_app(probe)) else { continue };
        let kind = match (&probe.exec, probe.http_get.as_ref().and_then(|get| get.scheme.as_deref())) {
            (Some(exec), _) => {
                let words = exec.command.iter().flatten().map(|word| expand(word, &variables));
                commands.insert(all.len(), words.collect::<Result<_, _>>()?);
                ProbeKind::Exec
            }
            (_, Some("HTTPS")) => ProbeKind::Https,
            _ => ProbeKind::Plain,
        };
        let given = for_helper(probe.clone(), app_port, false);
        let (port, path) = (IntOrString::Int(helper::PORT.into()), Some(format!("{PROBE_PATH}{}", all.len())));
        (probe.exec, probe.grpc, probe.tcp_socket) = (None, None, None);
        probe.http_get = Some(HTTPGetAction { port, path, ..HTTPGetAction::default() });
        // The helper applies the probe's own timeout, and logs the cause.
        probe.timeout_seconds = Some(probe.timeout_seconds.unwrap_or(1).max(1).saturating_add(1));
        all.push(KubeletProbe { container: name.clone(), is_liveness, kind, probe: given });
    }
    Ok(commands)
}

/// Neither of another host, nor of the helper.
fn is_about_app(probe: &Probe) -> bool {
    let hosts = [probe.http_get.as_ref().map(|get| &get.host), probe.tcp_socket.as_ref().map(|tcp| &tcp.host)];
    hosts.into_iter().flatten().flatten().all(String::is_empty)
        && probe.http_get.as_ref().is_none_or(|get| get.port != IntOrString::Int(helper::PORT.into()))
}
