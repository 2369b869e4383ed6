//! `ebb up` as a whole, through the built binary. The tests that need root or an engine run in `make test-standalone`.

mod access;
mod applying;
mod authoring;
mod builds;
mod cloud_run;
mod collector;
mod components;
mod disruptions;
mod engine;
mod first_use;
mod handlers;
mod harness;
mod headers;
mod jobs;
mod load;
mod monitoring;
mod policies;
mod recovery;
mod registries;
mod restore;
mod rollouts;
mod security_settings;
mod shared_runner;
mod standby;
mod tuning;
