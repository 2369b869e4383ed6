//! Write ebb plugins in Rust.
//!
//! A plugin is a `cdylib` crate built for `wasm32-wasip2`. It implements the trait of one module, [`autoscaler`],
//! [`rollout`], [`ingress`] or [`build`], and names its type in that module's `export!`. The same crate builds for the host, so
//! its unit tests are ordinary ones.
//!
//! Each call runs in a fresh instance with no network, files or environment, and nothing survives it but its result.

#![warn(missing_docs)]

pub mod autoscaler;
pub mod build;
pub mod ingress;
pub mod rollout;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

#[doc(hidden)]
pub mod bindings;
mod duration;
mod entries;
mod parameters;

pub use bindings::types::{Entries, Failure, Fault, Kind, Object, ObjectName};
pub use duration::parse_duration;
pub use entries::lookup;
