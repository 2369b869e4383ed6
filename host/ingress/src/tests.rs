//! Objects go in, time passes, and writes and statuses come out. The plugins are the real, compiled ones.

mod classes;
pub mod fixture;
mod kingress;
mod probes;
mod proxy_service;
