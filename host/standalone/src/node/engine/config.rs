//! Translates a pod's container into the engine's request to create one.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use anyhow::ensure;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, PortBinding, ResourcesUlimits};
use ebb_api::quantity;
use ebb_kube::Key;
use k8s_openapi::api::core::v1::{Container, PodSpec};

/// Marks a container that joins another container's network.
pub const SIDECAR_LABEL: &str = "ebb.dev/sidecar";

pub struct ContainerConfig<'a> {
    pub pod: &'a Key,
    pub spec: &'a PodSpec,
    pub container: &'a Container,
    pub command: Option<Vec<String>>,
    pub arguments: Option<Vec<String>>,
    pub variables: &'a BTreeMap<String, String>,
    pub mounts: Vec<Mount>,
    pub hosts_file: Option<PathBuf>,
    /// The ports to publish on loopback.
    pub ports: Vec<u16>,
    /// The port on loopback for each of `ports`. The engine chooses those that are missing.
    pub host_ports: HashMap<u16, u16>,
    pub network: &'a str,
    /// For a sidecar, the id of the container whose network it joins.
    pub network_of: Option<&'a str>,
}

pub struct Mount {
    pub source: PathBuf,
    pub target: String,
    pub is_writable: bool,
    /// Whether the engine may relabel the source for SELinux. True only for files that ebb made for the pod.
    pub relabel: bool,
}

impl Mount {
    pub(super) fn bind(&self) -> anyhow::Result<String> {
        let (source, target) = (self.source.to_string_lossy(), &self.target);
        ensure!(
            !source.contains(':') && !target.contains(':'),
            "cannot mount {source} at {target}: a path has a colon"
        );
        Ok(format!(
            "{source}:{target}:{}{}",
            if self.is_writable { "rw" } else { "ro" },
            if self.relabel { ",z" } else { "" }
        ))
    }
}

impl ContainerConfig<'_> {
    pub(super) fn body(&self) -> anyhow::Result<ContainerCreateBody> {
        let (container, security) = (self.container, self.container.security_context.clone().unwrap_or_default());
        let (pod_security, capabilities) =
            (self.spec.security_context.clone().unwrap_or_default(), security.capabilities.unwrap_or_default());
        let seccomp = security.seccomp_profile.or(pod_security.seccomp_profile);
        let security_options = [
            (security.allow_privilege_escalation == Some(false)).then_some("no-new-privileges"),
            seccomp.is_some_and(|profile| profile.type_ == "Unconfined").then_some("seccomp=unconfined"),
        ];
        let groups = pod_security.supplemental_groups.into_iter().flatten().chain(pod_security.fs_group);
        let hosts = self.hosts_file.clone().map(|source| Mount {
            source,
            target: "/etc/hosts".into(),
            is_writable: false,
            relabel: true,
        });
        let on_loopback = |port| {
            let host_port = Some(self.host_ports.get(port).map(u16::to_string).unwrap_or_default());
            Some(vec![PortBinding { host_ip: Some("127.0.0.1".into()), host_port }])
        };
        let ports = || self.ports.iter().map(|port| format!("{port}/tcp"));
        let memory = quantity::limit(container, "memory").and_then(|limit| quantity::whole(limit).try_into().ok());
        // The engine refuses more cores than the machine has.
        let cores = std::thread::available_parallelism()?.get() as u128 * 1_000_000_000;
        let log_files = [("max-size".to_owned(), "10m".to_owned())];
        let host_config = HostConfig {
            binds: Some(self.mounts.iter().chain(&hosts).map(Mount::bind).collect::<Result<_, _>>()?),
            network_mode: Some(self.network_of.map_or(self.network.into(), |id| format!("container:{id}"))),
            port_bindings: Some(ports().zip(self.ports.iter().map(on_loopback)).collect()),
            memory,
            memory_swap: memory,
            nano_cpus: quantity::limit(container, "cpu")
                .filter(|limit| *limit < cores)
                .and_then(|limit| limit.max(10_000_000).try_into().ok()),
            readonly_rootfs: security.read_only_root_filesystem,
            cap_add: capabilities.add,
            cap_drop: capabilities.drop,
            group_add: Some(groups.map(|group| group.to_string()).collect()),
            security_opt: Some(security_options.into_iter().flatten().map(Into::into).collect()),
            log_config: Some(HostConfigLogConfig { typ: Some("json-file".into()), config: Some(log_files.into()) }),
            ulimits: ulimits(),
            ..HostConfig::default()
        };
        Ok(ContainerCreateBody {
            image: container.image.clone(),
            entrypoint: self.command.clone(),
            cmd: self.arguments.clone(),
            env: Some(self.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: container.working_dir.clone(),
            hostname: self.network_of.is_none().then(|| self.pod.name.clone()),
            exposed_ports: Some(ports().collect()),
            labels: Some(self.network_of.map(|_| (SIDECAR_LABEL.into(), String::new())).into_iter().collect()),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        })
    }
}

/// Podman's defaults can be above what the machine allows, and then no container starts. On other systems than Linux
/// the engine runs in a virtual machine, with limits of its own.
pub(super) fn ulimits() -> Option<Vec<ResourcesUlimits>> {
    let limits = [("nofile", rlimit::Resource::NOFILE), ("nproc", rlimit::Resource::NPROC)].map(|(name, resource)| {
        let limit = resource.get_hard().ok()?.min(1 << 20).try_into().ok();
        Some(ResourcesUlimits { name: Some(name.into()), soft: limit, hard: limit })
    });
    cfg!(target_os = "linux").then(|| limits.into_iter().flatten().collect())
}
