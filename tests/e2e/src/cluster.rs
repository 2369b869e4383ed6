//! Tests of an installed ebb on a real cluster, from outside: through kubectl and the public listener.
//! `make test-cluster` provides the cluster and runs them, and then most of them again against `ebb up`.

mod admission;
mod api;
mod builds;
mod commands;
mod containers;
mod domains;
mod events;
mod examples;
mod exclusive;
mod failures;
mod faults;
mod harness;
mod healing;
mod images;
mod ingress;
mod install;
mod metadata;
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
mod routing_states;
mod runtime;
mod scaling;
mod v1alpha1;
mod visibility;
mod wasm;
