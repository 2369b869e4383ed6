//! The runner's reconciler, as a table.
