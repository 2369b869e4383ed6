//! What ebb's loops need from Kubernetes: the client, caches, the work queue, writes and Events.

mod adoption;
pub mod apply;
pub mod authorizer;
mod cache;
mod cached_api;
pub mod children;
pub mod client;
mod cluster;
pub mod config_map;
pub mod dynamic;
mod environment;
pub mod events;
pub mod failures;
pub mod indexes;
mod key;
mod kind;
pub mod knative;
pub mod managed;
pub mod owners;
pub mod queue;
pub mod restore;
pub mod secrets;
pub mod sources;
mod summaries;
mod tasks;
pub mod trust_bundles;
mod watch_backoff;

pub use cache::Cache;
pub use cached_api::CachedApi;
pub use cluster::Cluster;
pub use environment::{Capabilities, Environment};
pub use key::Key;
pub use kind::Kind;
pub use summaries::Summaries;
pub use tasks::{Tasks, exit_on_panic};
pub use watch_backoff::WatchBackoff;
