//! Fills in what a manifest leaves out. Defaulting twice gives the same as defaulting once.

use std::collections::HashSet;

use k8s_openapi::{
    api::core::v1::{Capabilities, Container, PodSpec, Probe, SeccompProfile},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::api::ObjectMeta;

use crate::{
    Entries,
    config::{Config, Defaults, SecureDefaults},
    keys, quantity,
    serving::{RevisionSpec, RevisionTemplate, ServiceSpec, TrafficTarget},
};

pub fn service(spec: &mut ServiceSpec, old: Option<&ServiceSpec>, owner: &ObjectMeta, config: &Config) {
    if spec.is_manual(owner) {
        return;
    }
    // A Service that was manual has no earlier template to compare with.
    let old = old.map(|old| &old.template).filter(|old| !old.spec.pod.containers.is_empty());
    template(&mut spec.template, old, owner, config);
    if spec.traffic.is_empty() {
        spec.traffic.push(TrafficTarget { percent: Some(100), ..TrafficTarget::default() });
    }
    traffic(&mut spec.traffic);
}

pub fn traffic(targets: &mut [TrafficTarget]) {
    for target in targets {
        let is_latest = target.revision().is_none();
        target.latest_revision.get_or_insert(is_latest);
        target.percent.get_or_insert(0);
    }
}

/// Leaves an unchanged template alone, so that new defaults alone make no Revision.
pub fn template(template: &mut RevisionTemplate, old: Option<&RevisionTemplate>, owner: &ObjectMeta, config: &Config) {
    if old.is_some_and(|old| old.means_the_same_as(template)) {
        return;
    }
    // An app that has been running with service links may depend on them.
    if old.is_none_or(|old| old.spec.pod.enable_service_links.is_some()) {
        let links = &mut template.spec.pod.enable_service_links;
        *links = links.or(config.defaults.enable_service_links);
    }
    revision(&mut template.spec, owner, config);
}

pub fn revision(spec: &mut RevisionSpec, owner: &ObjectMeta, config: &Config) {
    let defaults = &config.defaults;
    let timeout = spec.timeout_seconds.filter(|seconds| *seconds != 0).unwrap_or(defaults.timeout_seconds);
    spec.timeout_seconds = Some(timeout);
    for (field, default) in [
        (&mut spec.response_start_timeout_seconds, defaults.response_start_timeout_seconds),
        (&mut spec.idle_timeout_seconds, defaults.idle_timeout_seconds),
    ] {
        if field.unwrap_or(0) == 0 && (1..timeout).contains(&default) {
            *field = Some(default);
        }
    }
    spec.container_concurrency.get_or_insert(defaults.container_concurrency);

    name_containers(&mut spec.pod, owner, defaults);
    let serving = spec.serving_index();
    for (index, container) in spec.pod.containers.iter_mut().enumerate() {
        resources(container, defaults);
        if index == serving {
            container.readiness_probe.get_or_insert_default();
        }
        container.readiness_probe.iter_mut().for_each(readiness_probe);
    }

    let writable = spec.writable_volumes();
    let pod_sets_seccomp = spec.pod.security_context.as_ref().is_some_and(|pod| pod.seccomp_profile.is_some());
    let pod_sets_non_root = spec.pod.security_context.as_ref().is_some_and(|pod| pod.run_as_non_root.is_some());
    for container in spec.pod.containers.iter_mut().chain(spec.pod.init_containers.iter_mut().flatten()) {
        for mount in container.volume_mounts.iter_mut().flatten().filter(|mount| !writable.contains(&mount.name)) {
            mount.read_only.get_or_insert(true);
        }
        match config.features.secure_defaults {
            SecureDefaults::Disabled => {}
            level => set_secure_defaults(
                container,
                !pod_sets_seccomp,
                level == SecureDefaults::Enabled && !pod_sets_non_root,
            ),
        }
    }
}

/// Records who made the object and who last changed its spec. These annotations are ignored in a manifest, so that
/// a manifest exported from another cluster can be applied repeatedly.
pub fn authors(metadata: &mut ObjectMeta, old: Option<&ObjectMeta>, spec_changed: bool, user: &str) {
    let annotations = metadata.annotations.get_or_insert_default();
    for (key, is_by_user) in [(keys::CREATOR, old.is_none()), (keys::LAST_MODIFIER, spec_changed)] {
        let before = old.and_then(|old| old.annotations.as_ref()?.get(key)).map(String::as_str);
        annotations.extend(if is_by_user { Some(user) } else { before }.map(|author| (key.into(), author.into())));
    }
}

fn name_containers(pod: &mut PodSpec, owner: &ObjectMeta, defaults: &Defaults) {
    let all = pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let mut taken: HashSet<_> = all.map(|container| container.name.clone()).collect();
    let init_containers = pod.init_containers.as_deref_mut().unwrap_or_default();
    for (containers, is_init) in [(pod.containers.as_mut_slice(), false), (init_containers, true)] {
        let is_only_one = containers.len() == 1;
        let mut numbers = 0..;
        for container in containers.iter_mut().filter(|container| container.name.is_empty()) {
            let stem = defaults.container_name(owner, is_init);
            let mut candidates = is_only_one.then(|| stem.clone()).into_iter();
            let mut candidates = candidates.by_ref().chain(numbers.by_ref().map(|number| format!("{stem}-{number}")));
            container.name = candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
        }
    }
}

/// A default never makes a request exceed its limit, which Kubernetes would refuse.
fn resources(container: &mut Container, defaults: &Defaults) {
    if defaults.requests.is_empty() && defaults.limits.is_empty() {
        return;
    }
    let resources = container.resources.get_or_insert_default();
    let amount = |amounts: &Option<std::collections::BTreeMap<String, Quantity>>, name: &str| {
        quantity::nanos(&amounts.as_ref()?.get(name)?.0)
    };
    let pairs = |entries: &Entries| entries.clone().into_iter().map(|(name, text)| (name, Quantity(text)));
    for (name, limit) in pairs(&defaults.limits) {
        if amount(&resources.requests, &name) <= quantity::nanos(&limit.0) {
            resources.limits.get_or_insert_default().entry(name).or_insert(limit);
        }
    }
    for (name, request) in pairs(&defaults.requests) {
        if amount(&resources.limits, &name).is_none_or(|limit| quantity::nanos(&request.0) <= Some(limit)) {
            resources.requests.get_or_insert_default().entry(name).or_insert(request);
        }
    }
}

fn readiness_probe(probe: &mut Probe) {
    if probe.http_get.is_none() && probe.exec.is_none() && probe.grpc.is_none() {
        probe.tcp_socket.get_or_insert_default();
    }
    let or = |field: &mut Option<i32>, default| *field = field.filter(|value| *value != 0).or(Some(default));
    or(&mut probe.success_threshold, 1);
    if probe.period_seconds.unwrap_or(0) != 0 {
        or(&mut probe.failure_threshold, 3);
        or(&mut probe.timeout_seconds, 1);
    }
}

fn set_secure_defaults(container: &mut Container, set_seccomp: bool, set_non_root: bool) {
    let has_low_port = container.ports.iter().flatten().any(|port| (1..1024).contains(&port.container_port));
    let context = container.security_context.get_or_insert_default();
    context.allow_privilege_escalation.get_or_insert(false);
    context.capabilities.get_or_insert_with(|| Capabilities {
        drop: Some(vec!["ALL".into()]),
        add: has_low_port.then(|| vec!["NET_BIND_SERVICE".into()]),
    });
    if set_seccomp {
        let profile = SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
        context.seccomp_profile.get_or_insert(profile);
    }
    if set_non_root {
        context.run_as_non_root.get_or_insert(true);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn defaulted(spec: Value, map: &str, data: Value) -> Value {
        let config = Config::default().with_map(map, &serde_json::from_value(data).unwrap()).unwrap();
        let mut spec: RevisionSpec = serde_json::from_value(spec).unwrap();
        revision(&mut spec, &ObjectMeta::default(), &config);
        let once = spec.clone();
        revision(&mut spec, &ObjectMeta::default(), &config);
        assert_eq!(spec, once);
        json!(spec)
    }

    #[test]
    fn bare_container_gets_knatives_defaults() {
        let container = json!({
            "name": "user-container", "image": "app",
            "readinessProbe": {"successThreshold": 1, "tcpSocket": {"port": 0}},
        });
        assert_eq!(
            defaulted(json!({"containers": [{"image": "app"}]}), "", json!({})),
            json!({"containers": [container], "containerConcurrency": 0, "timeoutSeconds": 300})
        );
    }

    #[test]
    fn service_sends_all_traffic_to_the_latest_revision() {
        let mut spec = serde_json::from_value(json!({"template": {"spec": {"containers": [{}]}}})).unwrap();
        service(&mut spec, None, &ObjectMeta::default(), &Config::default());
        assert_eq!(json!(spec.traffic), json!([{"latestRevision": true, "percent": 100}]));
        assert_eq!(spec.template.spec.timeout_seconds, Some(300));
    }

    #[test]
    fn authors_come_from_the_request_and_never_from_the_manifest() {
        let metadata = |creator: &str, modifier: &str| ObjectMeta {
            annotations: Some(
                [(keys::CREATOR.into(), creator.into()), (keys::LAST_MODIFIER.into(), modifier.into())].into(),
            ),
            ..ObjectMeta::default()
        };
        let stored = metadata("first", "second");
        for (old, spec_changed, expected) in [
            (None, true, metadata("user", "user")),
            (Some(&stored), true, metadata("first", "user")),
            (Some(&stored), false, stored.clone()),
        ] {
            let mut new = metadata("forged", "forged");
            authors(&mut new, old, spec_changed, "user");
            assert_eq!(new, expected);
        }
    }

    #[test]
    fn several_containers_get_free_numbers_and_one_probe() {
        let containers = json!([{}, {"name": "user-container-0"}, {"ports": [{"containerPort": 80}]}]);
        let spec = defaulted(json!({"containers": containers}), "", json!({}));
        let seen = |index: usize| &spec["containers"][index];
        assert_eq!([&seen(0)["name"], &seen(2)["name"]], ["user-container-1", "user-container-2"]);
        assert!(seen(0)["readinessProbe"].is_null() && seen(2)["readinessProbe"].is_object(), "{spec:#}");
    }

    #[test]
    fn default_resources_give_way_to_the_containers_own() {
        let resources = json!({"requests": {"cpu": 2}, "limits": {"memory": "64Mi"}});
        let data = json!({
            "revision-cpu-limit": "1", "revision-memory-request": "100Mi", "revision-ephemeral-storage-limit": "1Gi",
        });
        let spec = defaulted(json!({"containers": [{"resources": resources}]}), "config-defaults", data);
        assert_eq!(
            spec["containers"][0]["resources"],
            json!({"requests": {"cpu": "2"}, "limits": {"memory": "64Mi", "ephemeral-storage": "1Gi"}})
        );
    }

    #[test]
    fn secure_defaults_meet_the_restricted_profile() {
        let spec = defaulted(json!({"containers": [{}]}), "config-features", json!({"secure-pod-defaults": "Enabled"}));
        let expected = json!({
            "allowPrivilegeEscalation": false, "runAsNonRoot": true,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        assert_eq!(spec["containers"][0]["securityContext"], expected);
    }

    #[test]
    fn new_defaults_leave_an_unchanged_template_alone() {
        let old: RevisionTemplate = serde_json::from_value(json!({"spec": {"containers": [{}]}})).unwrap();
        let mut new = old.clone();
        template(&mut new, Some(&old), &ObjectMeta::default(), &Config::default());
        assert_eq!(new, old);
    }
}
