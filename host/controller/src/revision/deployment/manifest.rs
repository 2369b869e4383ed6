//! Builds a Revision's Deployment. Any change to the pod template restarts every user's pods on an upgrade.

use ebb_api::{
    build::BUILD,
    config,
    faults::Faults,
    keys,
    pod::{APP_PORT_NAME, HELPER_CONTAINER, KSERVE_AGENT_PORT},
    serving::{ContainerStatus, Revision, RevisionStatus},
    standby::{DURATION, LAUNCHER_VOLUME, Mode, WAKE_PORT},
    variables::escape,
};
use ebb_autoscaler::ScaleTarget;
use ebb_kube::owners::child_of;
use ebb_link::helper::{self, ADDRESS_VARIABLE, DRAIN_PATH, NAME_VARIABLE, READY_PATH, SETTINGS_VARIABLE, Settings};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, ContainerPort},
};
use kube::ResourceExt;
use serde_json::{from_value, json};

use super::{kserve, launcher, limits, probes, wasm};
use crate::revision::{first_response::ANSWERED, node_pulls, standby, variables};

pub struct Helper {
    pub image: String,
    /// `HOST:PORT`.
    pub controller: String,
    /// The name of the Secret with its credentials.
    pub secret: String,
    /// Whether standby needs the launcher. Otherwise the node pauses and stops containers.
    pub has_launcher: bool,
    /// Whether it takes the proxies' requests over TLS.
    pub has_tls: bool,
    /// All of the pod's pull secrets, if the helper's image needs one.
    pub image_pull_secrets: Option<Vec<String>>,
    /// What a quota demands of it, for the quantities that no setting gives.
    pub demanded: Option<config::Resources>,
    /// For a Wasm component, which the pod pulls itself.
    pub pull_secrets: Vec<String>,
}

/// Leaves out `replicas`, which the scaling loop sets.
pub fn build(
    revision: &Revision,
    status: &RevisionStatus,
    helper: &Helper,
    config: &config::Deployment,
) -> anyhow::Result<Deployment> {
    let (spec, uid) = (&revision.spec, revision.uid().unwrap_or_default());
    let mut pod = spec.pod.clone();
    let probes = probes::take_helper_probes(&mut pod, spec);
    let has_agent = revision.expects_kserve_agent();
    if has_agent {
        kserve::provide_probe(&mut pod, spec.port());
    }
    pin_images(&mut pod.containers, &status.container_statuses);
    pin_images(pod.init_containers.as_deref_mut().unwrap_or_default(), &status.init_container_statuses);
    node_pulls::pull_afresh(&mut pod, status);

    let writable = spec.writable_volumes();
    let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
    for mount in containers.flat_map(|container| container.volume_mounts.iter_mut().flatten()) {
        mount.read_only = if writable.contains(&mount.name) { mount.read_only } else { Some(true) };
    }

    for (index, container) in pod.containers.iter_mut().enumerate() {
        variables::add_to(container, revision, index == spec.serving_index());
        if index == spec.serving_index() {
            let port = ContainerPort {
                name: Some(APP_PORT_NAME.into()),
                container_port: spec.port().into(),
                ..ContainerPort::default()
            };
            container.ports = Some(vec![port]);
        }
        container.lifecycle = from_value(json!({"preStop": {"httpGet": {"port": helper::PORT, "path": DRAIN_PATH}}}))?;
    }

    if spec.is_wasm() {
        wasm::run_in_ebb(&mut pod, revision, &helper.image, &helper.pull_secrets)?;
    }

    let stops = status.standby_mode.map(|mode| mode == Mode::Stopped);
    let has_launcher = helper.has_launcher && stops.is_some();
    let standby = match stops {
        Some(stops) if has_launcher => {
            Some(launcher::add_to_app(&mut pod, spec, stops, &standby::entrypoints(status))?)
        }
        stops => stops.map(|stops| helper::Standby { stops, ..helper::Standby::default() }),
    };

    let relayed = [spec.port()].into_iter().chain(has_agent.then_some(KSERVE_AGENT_PORT)).filter(|_| helper.has_tls);
    let settings = Settings {
        controller: helper.controller.clone(),
        namespace: revision.namespace().unwrap_or_default(),
        revision_uid: uid.clone(),
        own_port: helper::PORT,
        app_port: spec.port(),
        probe: probes.readiness,
        startup: probes.startup,
        announce: probes.is_complete && !has_agent,
        hooks: pod.containers.len(),
        tls_relays: relayed.map(|port| (helper::tls_port(port, spec.port()), port)).collect(),
        standby,
    };
    let is_root = pod.security_context.as_ref().is_some_and(|context| context.run_as_user == Some(0));
    let mut sidecar = helper_container(helper, &settings, is_root)?;
    let resources = config.helper_resources(revision.annotations(), &Faults::default().root());
    sidecar.resources = from_value(json!(resources.or(helper.demanded.as_ref())))?;
    if let Some(names) = &helper.image_pull_secrets {
        pod.image_pull_secrets = from_value(names.iter().map(|name| json!({"name": name})).collect())?;
    }
    if has_launcher {
        launcher::add_to_helper(&mut sidecar)?;
        pod.containers.insert(0, sidecar);
    } else {
        // Last, since the kubelet starts containers in order, and the app takes longer to start.
        pod.containers.push(sidecar);
    }
    let class = config.runtime_classes.find(revision.labels()).filter(|class| !class.is_empty());
    pod.runtime_class_name = pod.runtime_class_name.take().or(class.filter(|_| !spec.is_wasm()).map(Into::into));
    pod.termination_grace_period_seconds = Some(spec.timeout());
    let selector = json!({"matchLabels": {keys::REVISION_UID: uid}});
    if config.spread && pod.affinity.is_none() {
        let apart = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}});
        pod.affinity =
            from_value(json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [apart]}}))?;
    }

    let mut annotations = revision.annotations().clone();
    let left_out = [keys::ROUTES, keys::ROUTING_STATE_MODIFIED, keys::NO_GC, keys::INTERNAL_TLS, BUILD, ANSWERED];
    let left_out = [&left_out[..], &[keys::WAKE_PORT, DURATION]].concat();
    annotations.retain(|key, _| !keys::is_scaling(key) && !left_out.contains(&key.as_str()));
    let mut metadata = child_of(revision, &ScaleTarget::name(revision), revision.pod_labels(), annotations);
    let mut pod_annotations = metadata.annotations.clone().unwrap_or_default();
    pod_annotations
        .entry("kubectl.kubernetes.io/default-container".into())
        .or_insert_with(|| spec.pod.containers[spec.serving_index()].name.clone());
    pod_annotations.extend(has_agent.then(|| (keys::KSERVE_AGENT.into(), "true".into())));
    pod_annotations.extend(helper.has_tls.then(|| (keys::INTERNAL_TLS.into(), "true".into())));
    pod_annotations.extend(stops.map(|_| (keys::WAKE_PORT.into(), WAKE_PORT.to_string())));
    if has_launcher {
        let volumes = pod_annotations.entry(launcher::EVICTABLE_VOLUMES.into()).or_default();
        *volumes = format!("{volumes},{LAUNCHER_VOLUME}").trim_start_matches(',').into();
    }
    let spec = from_value(json!({
        "selector": selector,
        "progressDeadlineSeconds": config.progress_deadline(revision.annotations()).as_secs().min(i32::MAX as u64),
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0}},
        "template": {"metadata": {"labels": metadata.labels, "annotations": pod_annotations}, "spec": pod},
    }))?;
    if let Some(demanded) = &helper.demanded {
        metadata.annotations.get_or_insert_default().insert(limits::DEMANDED.into(), serde_json::to_string(demanded)?);
    }
    Ok(Deployment { metadata, spec, status: None })
}

fn pin_images(containers: &mut [Container], statuses: &[ContainerStatus]) {
    for (container, status) in containers.iter_mut().zip(statuses) {
        container.image = status.image_digest.clone().or(container.image.take());
        container.termination_message_policy.get_or_insert_with(|| "FallbackToLogsOnError".into());
    }
}

fn helper_container(helper: &Helper, settings: &Settings, is_pod_root: bool) -> serde_json::Result<Container> {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}});
    // The kubelet would expand `$(NAME)` in a probe's path or headers.
    let settings = escape(&serde_json::to_string(settings)?);
    let mut environment = vec![
        json!({"name": SETTINGS_VARIABLE, "value": settings}),
        field(NAME_VARIABLE, "metadata.name"),
        field(ADDRESS_VARIABLE, "status.podIP"),
    ];
    environment.extend(crate::pod_secrets::credential_variables(&helper.secret));
    from_value(json!({
        "name": HELPER_CONTAINER,
        "image": helper.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["/ebb-pod"],
        "env": environment,
        "readinessProbe": {"httpGet": {"port": helper::PORT, "path": READY_PATH}, "periodSeconds": 1},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            // Otherwise unset, since some clusters assign each namespace a range of user ids.
            "runAsUser": is_pod_root.then_some(65532),
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }))
}
