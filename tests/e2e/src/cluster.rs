//! Tests of an installed ebb on a real cluster, from outside: through kubectl and the public listener.
//! `make test-cluster` provides the cluster and runs them.

mod admission;
mod examples;
mod exclusive;
mod failures;
mod harness;
mod images;
mod install;
mod policies;
mod private_registry;
mod protocols;
mod readiness;
mod resources;
mod revisions;
mod routes;
mod runtime;
mod scaling;
mod visibility;
