//! Runs one pod, as a kubelet does.

mod containers;
mod cycle;
mod drain;
mod environment;
mod host_ports;
mod hosts;
mod launch;
mod local_pod;
mod mounts;
mod probes;
mod process;
mod restart;
mod run_to_completion;
mod runner;
mod standby;
mod status;
mod template;
mod termination_log;
mod volume_dir;
mod volumes;
mod workers;

pub use self::{
    local_pod::LocalPod,
    restart::run_with_restarts,
    run_to_completion::{DEADLINE_EXCEEDED, FailureCause, keep_until_deleted, run_to_completion},
    runner::run_shared_runner,
    status::now,
    template::Template,
};
