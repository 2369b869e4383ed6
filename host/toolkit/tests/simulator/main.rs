//! Runs the simulator as its command line does, with compiled components.

mod exports;
mod faults;
mod harness;
mod latency;
mod latency_policy;
mod model;
mod policies;
mod predictive;
mod report;
mod rollouts;
mod standby;
mod tuning;
