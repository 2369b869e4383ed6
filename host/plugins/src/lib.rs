//! The `Plugin` resource, and the plugins in use. Every replica loads each Plugin, and the leader writes its status.
//!
//! To add a world, implement [`WorldHost`] for it, and register it in [`Plugins::new`].

pub mod adapters;
mod approval;
mod calls;
pub mod classes;
mod disk_cache;
mod installer;
mod lazy;
mod plugins;
pub mod policies;
mod reconciler;
mod registry;
mod semaphores;
mod source;
mod state;
mod status;
pub mod strategies;
#[cfg(test)]
mod tests;
mod worlds;

pub use self::{
    calls::{CALLS_PER_PLUGIN, Callee, Calls, Purpose},
    plugins::Plugins,
    registry::{Registry, WorldHost},
    semaphores::Semaphores,
};
