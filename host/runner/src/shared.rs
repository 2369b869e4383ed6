//! The runner that a namespace's Wasm revisions share.

mod command;
mod controller_link;
mod health;
mod loader;
mod log_lines;
mod log_writer;
mod options;
mod proxy_link;
mod readiness;
mod revision;
mod revisions;
mod runner;
mod storage;
#[cfg(test)]
mod tests;

pub use self::{
    command::{keyring, run_shared},
    options::{Fetch, SharedOptions, SharedResolver},
    runner::SharedRunner,
};
