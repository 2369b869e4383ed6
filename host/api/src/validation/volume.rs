//! Volumes and their mounts.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Container, KeyToPath, PodSpec, Volume};

use super::{
    container::one_of,
    fields::{FieldMask, exactly_one, require_feature},
};
use crate::{config::Features, faults::Path, names, quantity, serving::RevisionSpec};

const VOLUME: FieldMask = FieldMask {
    allowed: &["name", "configMap", "projected", "secret"],
    gated: &[
        ("csi", "kubernetes.podspec-volumes-csi"),
        ("emptyDir", "kubernetes.podspec-volumes-emptydir"),
        ("ephemeral", "kubernetes.podspec-volumes-ephemeral"),
        ("hostPath", "kubernetes.podspec-volumes-hostpath"),
        ("image", "kubernetes.podspec-volumes-image"),
        ("persistentVolumeClaim", "kubernetes.podspec-persistent-volume-claim"),
    ],
};
const PROJECTION: FieldMask =
    FieldMask { allowed: &["configMap", "downwardAPI", "secret", "serviceAccountToken"], gated: &[] };
const MOUNT: FieldMask = FieldMask {
    allowed: &["mountPath", "name", "readOnly", "subPath"],
    gated: &[("mountPropagation", "kubernetes.podspec-volumes-mount-propagation")],
};

/// Whether a template can use this field of a volume without an operator's help.
pub fn is_common_volume_field(name: &str) -> bool {
    VOLUME.allowed.contains(&name) || name == "emptyDir"
}

pub fn check_all(pod: &PodSpec, features: &Features, path: &Path) {
    let containers = pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
    let mounted: HashSet<_> = mounts.map(|mount| &mount.name).collect();
    let mut names = HashSet::new();
    for (path, volume) in path.each("volumes", &pod.volumes) {
        let name = &volume.name;
        if !names::is_label(name) {
            path.field("name").expected("at most 63 lower-case letters, digits and inner hyphens", name);
        } else if !names.insert(name) {
            path.field("name").refuse(format_args!("{name:?} is used twice"));
        } else if !mounted.contains(name) {
            path.field("name").refuse(format_args!("no container mounts {name:?}"));
        }
        check_source(volume, features, &path);
    }
}

fn check_source(volume: &Volume, features: &Features, path: &Path) {
    VOLUME.check(volume, features, path);
    exactly_one(volume, &["name"], "configMap, secret, projected and emptyDir", path);
    if let Some(source) = &volume.config_map {
        check_files(&source.name, &source.items, "name", &path.field("configMap"));
    }
    if let Some(source) = &volume.secret {
        let name = source.secret_name.as_deref().unwrap_or_default();
        check_files(name, &source.items, "secretName", &path.field("secret"));
    }
    if let Some(projected) = &volume.projected {
        for (path, source) in path.each("projected.sources", &projected.sources) {
            PROJECTION.check(source, features, &path);
            exactly_one(source, &[], &PROJECTION.allowed.join(", "), &path);
            if let Some(source) = &source.config_map {
                check_files(&source.name, &source.items, "name", &path.field("configMap"));
            }
            if let Some(source) = &source.secret {
                check_files(&source.name, &source.items, "name", &path.field("secret"));
            }
            if let Some(token) = &source.service_account_token {
                path.field("serviceAccountToken.path").require(&token.path);
            }
        }
    }
    if let Some(source) = &volume.empty_dir {
        one_of(&source.medium, &["Memory"], &path.field("emptyDir.medium"));
        if let Some(size) = source.size_limit.as_ref().filter(|size| quantity::nanos(&size.0).is_none()) {
            path.field("emptyDir.sizeLimit").expected(quantity::EXPECTED, &size.0);
        }
    }
    if volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only != Some(true)) {
        require_feature(
            "kubernetes.podspec-persistent-volume-write",
            features,
            &path.field("persistentVolumeClaim.readOnly"),
        );
    }
}

fn check_files(name: &str, items: &Option<Vec<KeyToPath>>, name_field: &str, path: &Path) {
    path.field(name_field).require(name);
    for (path, item) in path.each("items", items) {
        path.field("key").require(&item.key);
        path.field("path").require(&item.path);
    }
}

pub fn check_mounts(container: &Container, spec: &RevisionSpec, features: &Features, path: &Path) {
    let (pod, writable, mut mount_paths) = (&spec.pod, spec.writable_volumes(), HashSet::new());
    for (path, mount) in path.each("volumeMounts", &container.volume_mounts) {
        MOUNT.check(mount, features, &path);
        one_of(&mount.mount_propagation, &["None", "HostToContainer"], &path.field("mountPropagation"));
        if !pod.volumes.iter().flatten().any(|volume| volume.name == mount.name) {
            path.field("name").refuse(format_args!("no volume is named {:?}", mount.name));
        } else if mount.read_only == Some(false) && !writable.contains(&mount.name) {
            path.field("readOnly").ignore("only emptyDir, persistentVolumeClaim and ephemeral volumes can be written");
        }
        let (mount_path, path) = (&mount.mount_path, path.field("mountPath"));
        let parts: Vec<_> = mount_path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if !mount_path.starts_with('/') || parts.contains(&"..") {
            path.expected("an absolute path without ..", mount_path);
        } else if matches!(parts[..], [] | ["dev"] | ["dev", "log"]) {
            path.refuse(format_args!("{mount_path:?} is reserved"));
        } else if !mount_paths.insert(parts) {
            path.refuse(format_args!("{mount_path:?} is used twice"));
        }
    }
}
