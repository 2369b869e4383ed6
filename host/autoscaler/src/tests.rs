//! `plan` has table tests of the pure plan. `running` runs the loops against an in-memory API, with compiled policies.

mod objects;
mod plan;
mod running;
