//! From a container in a pod to one in the engine.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::ensure;
use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, PortBinding, ResourcesUlimits};
use ebb_api::quantity;
use ebb_kube::Key;
use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::{Network, Running};

/// Labels a container that uses another's network.
pub const GUEST: &str = "ebb.dev/sidecar";

pub struct Order<'a> {
    pub pod: &'a Key,
    pub spec: &'a PodSpec,
    pub container: &'a Container,
    pub command: Option<Vec<String>>,
    pub arguments: Option<Vec<String>>,
    pub variables: &'a BTreeMap<String, String>,
    pub mounts: Vec<Mount>,
    pub hosts_file: Option<PathBuf>,
    /// To publish on loopback.
    pub ports: Vec<u16>,
    pub network: &'a Network,
    /// The container whose network this one joins.
    pub host: Option<&'a Running>,
}

pub struct Mount {
    pub source: PathBuf,
    pub target: String,
    pub is_writable: bool,
    /// Whether ebb made the source, and so may label it for SELinux.
    pub is_own: bool,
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
            if self.is_own { ",z" } else { "" }
        ))
    }
}

impl Order<'_> {
    pub(super) fn body(&self) -> anyhow::Result<ContainerCreateBody> {
        let (container, security) = (self.container, self.container.security_context.clone().unwrap_or_default());
        let (shared, capabilities) =
            (self.spec.security_context.clone().unwrap_or_default(), security.capabilities.unwrap_or_default());
        let user = security.run_as_user.or(shared.run_as_user).map(|user| {
            security.run_as_group.or(shared.run_as_group).map_or(user.to_string(), |group| format!("{user}:{group}"))
        });
        let groups = shared.supplemental_groups.into_iter().flatten().chain(shared.fs_group);
        let hosts = self.hosts_file.clone().map(|source| Mount {
            source,
            target: "/etc/hosts".into(),
            is_writable: false,
            is_own: true,
        });
        let loopback = || Some(vec![PortBinding { host_ip: Some("127.0.0.1".into()), host_port: Some(String::new()) }]);
        let ports = || self.ports.iter().map(|port| format!("{port}/tcp"));
        let memory = quantity::limit(container, "memory").and_then(|limit| quantity::whole(limit).try_into().ok());
        // The engine refuses more cores than the machine has.
        let cores = std::thread::available_parallelism()?.get() as u128 * 1_000_000_000;
        let log_files = [("max-size".to_owned(), "10m".to_owned())];
        let host_config = HostConfig {
            binds: Some(self.mounts.iter().chain(&hosts).map(Mount::bind).collect::<Result<_, _>>()?),
            network_mode: Some(self.host.map_or(self.network.name.clone(), |host| format!("container:{}", host.id))),
            port_bindings: Some(ports().map(|port| (port, loopback())).collect()),
            memory,
            memory_swap: memory,
            nano_cpus: quantity::limit(container, "cpu")
                .filter(|limit| *limit < cores)
                .and_then(|limit| limit.max(10_000_000).try_into().ok()),
            readonly_rootfs: security.read_only_root_filesystem,
            cap_add: capabilities.add,
            cap_drop: capabilities.drop,
            group_add: Some(groups.map(|group| group.to_string()).collect()),
            security_opt: (security.allow_privilege_escalation == Some(false))
                .then(|| vec!["no-new-privileges".into()]),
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
            hostname: self.host.is_none().then(|| self.pod.name.clone()),
            exposed_ports: Some(ports().collect()),
            labels: Some(self.host.map(|_| (GUEST.into(), String::new())).into_iter().collect()),
            user,
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        })
    }
}

/// Podman's defaults can be above what the machine allows, and then no container starts. Elsewhere than on Linux the
/// engine is in a virtual machine, with limits of its own.
pub(super) fn ulimits() -> Option<Vec<ResourcesUlimits>> {
    let limits = [("nofile", rlimit::Resource::NOFILE), ("nproc", rlimit::Resource::NPROC)].map(|(name, resource)| {
        let limit = resource.get_hard().ok()?.min(1 << 20).try_into().ok();
        Some(ResourcesUlimits { name: Some(name.into()), soft: limit, hard: limit })
    });
    cfg!(target_os = "linux").then(|| limits.into_iter().flatten().collect())
}
