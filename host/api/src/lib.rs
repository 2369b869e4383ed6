//! The Knative Serving resources with their defaults, their validation and the `config-*` maps. No I/O.

pub mod access;
pub mod autoscaling;
pub mod build;
pub mod caching;
pub mod cloud_run;
pub mod config;
pub mod crd;
pub mod defaults;
pub mod domains;
pub mod drift;
pub mod faults;
pub mod image;
pub mod ingress;
pub mod keys;
pub mod names;
pub mod plugin;
pub mod pod;
pub mod quantity;
pub mod rollout;
pub mod routing;
pub mod serving;
pub mod standby;
pub mod status;
pub mod unsupported;
pub mod v1alpha1;
pub mod validation;
pub mod variables;
pub mod wasm;
pub mod yaml;

/// Labels, annotations, or the data of a config map.
pub type Entries = std::collections::BTreeMap<String, String>;

/// Where ebb and its config maps live.
pub const SYSTEM_NAMESPACE: &str = "knative-serving";
