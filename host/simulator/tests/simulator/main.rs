//! Runs the simulator as its command line does, with compiled components.

mod faults;
mod harness;
mod model;
mod policies;
mod report;
