//! Talks to OCI registries.
