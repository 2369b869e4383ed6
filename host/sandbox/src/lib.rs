//! Loads WebAssembly plugins and calls them, each call in a fresh instance within [`Limits`].
//!
//! Loading and calling block the thread, so asynchronous callers use `spawn_blocking`. Every call returns two
//! results: the outer [`Error`] means that the plugin failed, and the inner one is the plugin's own refusal.

pub mod autoscaler;
pub mod build;
pub mod ingress;

mod any;
mod bindings;
mod bundled;
mod code_cache;
mod deadline;
mod engine;
mod error;
mod limits;
mod memory;
mod plugin;
mod slots;
mod usage;
mod wasi;

pub use any::{AnyPlugin, Compiled, World};
pub use bundled::Bundled;
pub use code_cache::CodeCache;
pub use engine::Sandbox;
pub use error::Error;
pub use limits::Limits;
pub use plugin::{compile, read};
pub use slots::SLOTS;
pub use usage::{Failures, Usage};
pub use wasi::capture;

/// The largest component that loads.
pub const MAX_COMPONENT_BYTES: usize = 64 << 20;
