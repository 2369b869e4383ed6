//! Processes on the node, for tests that need `Node`.

use std::fs;

use super::program;

/// Signals the process that has all these `NAME=value`. The tests run among the cluster's own processes, and see no others.
pub fn signal(signal: &str, variables: &[&str]) {
    let has_variables = |process: &fs::DirEntry| {
        let environment = fs::read_to_string(process.path().join("environ")).unwrap_or_default();
        variables.iter().all(|variable| environment.split('\0').any(|one| one == *variable))
    };
    let process =
        fs::read_dir("/proc").expect("a list of processes").flatten().find(has_variables).expect("the pod's process");
    program("kill", signal).argument(process.file_name().display()).run();
}
