//! A container's variables and files, from ConfigMaps, Secrets and its pod, as the kubelet makes them.

mod cache;
mod environment;
mod pod;
mod volumes;

pub use self::{
    cache::{Source, SourceCache, Waker},
    environment::environment,
    pod::{Data, PodSources, SourceKind, split_field_path},
    volumes::{Files, volume_files},
};
