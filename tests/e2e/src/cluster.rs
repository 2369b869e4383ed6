//! Tests of an installed ebb on a real cluster, from outside: through kubectl and the public listener.
//! `make test-cluster` provides the cluster and runs them, and `make test-standalone` runs against `ebb up`
//! those whose [needs](needs::Need) it meets.

#![allow(clippy::unwrap_used, reason = "clippy does not know that these are tests")]

mod access;
mod admission;
mod api;
mod builds;
mod commands;
mod containers;
mod disruptions;
mod domains;
mod events;
mod examples;
mod exclusive;
mod failures;
mod harness;
mod healing;
mod images;
mod ingress;
mod install;
mod metadata;
mod needs;
mod packages;
mod policies;
mod private_registry;
mod protocols;
mod readiness;
mod releases;
mod resources;
mod restore;
mod revisions;
mod rollouts;
mod routes;
mod routing;
mod runner;
mod runtime;
mod scaling;
mod standby;
mod strategies;
mod v1alpha1;
mod visibility;
mod wasm;

fn main() -> std::process::ExitCode {
    runner::run()
}
