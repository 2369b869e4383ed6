//! Which fields of a template the shared runner can honour. A field that is not named here needs a pod.

use ebb_api::{Entries, serving::Revision};
use ebb_kube::sources::split_field_path;
use ebb_registry::service_account;
use k8s_openapi::api::core::v1::{Container, PodSpec, Probe, SeccompProfile, Volume};
use serde::Serialize;
use serde_json::{Value, json};

use super::obstacle::Obstacle;

/// Each is honoured, is checked below, or has no effect on a component.
const POD: [&str; 7] = [
    "containers",
    "enableServiceLinks",
    "imagePullSecrets",
    "runtimeClassName",
    "securityContext",
    "shareProcessNamespace",
    "volumes",
];
const CONTAINER: [&str; 15] = [
    "env",
    "envFrom",
    "image",
    "imagePullPolicy",
    "livenessProbe",
    "name",
    "ports",
    "readinessProbe",
    "resources",
    "securityContext",
    "startupProbe",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "volumeMounts",
    "workingDir",
];
const VOLUME: [&str; 5] = ["name", "configMap", "emptyDir", "projected", "secret"];
const PROJECTION: [&str; 3] = ["configMap", "downwardAPI", "secret"];
const RESOURCES: [&str; 3] = ["cpu", "ephemeral-storage", "memory"];

/// What Kubernetes assumes for a field that is left out.
const DEFAULTS: [(&str, &str); 3] =
    [("dnsPolicy", "ClusterFirst"), ("schedulerName", "default-scheduler"), ("serviceAccountName", "default")];

/// Unless the platform `isolates_pods`, most fields have no effect on a pod either.
pub fn check(revision: &Revision, isolates_pods: bool) -> Result<(), Obstacle> {
    let (pod, labels) = (&revision.spec.pod, revision.pod_labels());
    if isolates_pods {
        check_pod(pod)?;
    }
    for container in &pod.containers {
        check_container(container, revision.spec.port())?;
        for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
            refuse(source.resource_field_ref.is_some(), "resourceFieldRef")?;
            source.field_ref.iter().try_for_each(|field| check_field(revision, &labels, &field.field_path))?;
        }
    }
    pod.volumes.iter().flatten().try_for_each(|volume| check_volume(revision, &labels, volume))
}

/// A field of the downward API, if all of the Revision's pods would have the same value. `labels` are the pods'.
pub fn pod_field(revision: &Revision, labels: &Entries, path: &str) -> Option<String> {
    match split_field_path(path) {
        ("metadata.namespace", None) => revision.metadata.namespace.clone(),
        ("spec.serviceAccountName", None) => Some(service_account(&revision.spec.pod).into()),
        ("metadata.labels", Some(key)) => labels.get(key).cloned(),
        _ => None,
    }
}

fn check_pod(pod: &PodSpec) -> Result<(), Obstacle> {
    allow_only(pod, &POD, "")?;
    if pod.enable_service_links != Some(false) {
        let cause = "it gets variables with the addresses of the namespace's Services";
        return Err(Obstacle::new("Template", cause, "set enableServiceLinks: false"));
    }
    let is_local = |profile: Option<&SeccompProfile>| profile.is_some_and(|it| it.localhost_profile.is_some());
    refuse(is_local(pod.security_context.as_ref().and_then(|it| it.seccomp_profile.as_ref())), "localhostProfile")?;
    for container in &pod.containers {
        let profile = container.security_context.as_ref().and_then(|it| it.seccomp_profile.as_ref());
        refuse(is_local(profile), "localhostProfile")?;
        let amounts = container.resources.iter().flat_map(|it| it.limits.iter().chain(&it.requests)).flatten();
        for (name, _) in amounts {
            refuse(!RESOURCES.contains(&name.as_str()), &format!("the resource {name}"))?;
        }
    }
    Ok(())
}

fn check_container(container: &Container, port: u16) -> Result<(), Obstacle> {
    allow_only(container, &CONTAINER, "")?;
    // An open port says only that the component is loaded, which the runner reports.
    let is_own_port = |probe: &Probe| {
        let asked = ebb_link::probe::for_helper(probe.clone(), port, false).port;
        (asked == 0 || asked == port) && probe.tcp_socket.iter().all(|tcp| tcp.host.iter().all(String::is_empty))
    };
    for (name, probe) in [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
        ("startupProbe", &container.startup_probe),
    ] {
        let Some(probe) = probe else { continue };
        refuse(probe.http_get.is_some(), &format!("{name}.httpGet"))?;
        refuse(probe.grpc.is_some(), &format!("{name}.grpc"))?;
        refuse(!is_own_port(probe), &format!("a {name} of another address"))?;
    }
    Ok(())
}

fn check_volume(revision: &Revision, labels: &Entries, volume: &Volume) -> Result<(), Obstacle> {
    allow_only(volume, &VOLUME, "a volume with ")?;
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        allow_only(source, &PROJECTION, "a volume with ")?;
        for item in source.downward_api.iter().flat_map(|downward| downward.items.iter().flatten()) {
            let field = item.field_ref.as_ref().ok_or_else(|| obstacle("resourceFieldRef"))?;
            check_field(revision, labels, &field.field_path)?;
        }
    }
    Ok(())
}

fn check_field(revision: &Revision, labels: &Entries, path: &str) -> Result<(), Obstacle> {
    refuse(pod_field(revision, labels, path).is_none(), &format!("the fieldPath {path}"))
}

fn allow_only(object: &impl Serialize, allowed: &[&str], prefix: &str) -> Result<(), Obstacle> {
    let Value::Object(fields) = json!(object) else { return Ok(()) };
    let is_unset = |name: &str, value: &Value| {
        [json!(false), json!(""), json!([]), json!({})].contains(value)
            || DEFAULTS.iter().any(|(field, default)| *field == name && value == default)
    };
    let other = fields.iter().find(|(name, value)| !allowed.contains(&name.as_str()) && !is_unset(name, value));
    other.map_or(Ok(()), |(name, _)| Err(obstacle(&format!("{prefix}{name}"))))
}

fn refuse(is_present: bool, what: &str) -> Result<(), Obstacle> {
    if is_present { Err(obstacle(what)) } else { Ok(()) }
}

fn obstacle(what: &str) -> Obstacle {
    Obstacle::new("Template", format!("its template has {what}"), "remove that")
}
