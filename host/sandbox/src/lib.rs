//! Loads WebAssembly plugins and calls them, each call in a fresh instance within [`Limits`].
//!
//! Loading and calling block the thread, so asynchronous callers use `spawn_blocking`. Every call returns two
//! results: the outer [`Error`] means that the plugin failed, and the inner one is the plugin's own refusal.

pub mod autoscaler;
pub mod build;
pub mod ingress;
pub mod revision;
pub mod rollout;

mod bindings;
mod bundled;
mod cache_dir;
mod call;
mod code_cache;
mod component;
mod deadline;
mod error;
mod limits;
mod memory;
mod plugin;
mod printed;
mod sandbox;
mod slots;
mod ticker;
mod usage;
mod wasi;
mod world;

pub use bundled::Bundled;
pub use cache_dir::CacheDir;
pub use code_cache::CodeCache;
pub use component::read;
pub use error::Error;
pub use limits::{Limits, MAX_COMPONENT_BYTES};
pub use printed::capture;
pub use sandbox::Sandbox;
pub use slots::SLOTS;
pub use ticker::{TickGuard, Ticker};
pub use usage::{Failures, Usage};
pub use world::{AnyPlugin, Compiled, World};
