//! Serves each KIngress through the plugin of its class.
//!
//! Every replica translates, since every replica serves xDS. Only the leader writes objects and statuses.

mod backends;
mod certificates;
mod class;
mod context;
mod desired;
mod gateway;
mod ingresses;
mod input;
mod kingress;
mod log;
mod probe;
mod proxy_service;
mod reads;
mod setup;
mod shared;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod translation;
mod work_item;
mod xds;

pub use self::{backends::service, context::Context, ingresses::Ingresses};
