//! The app's other processes, and what `ps` and `kill` would do in its container.
//!
//! With `CHILDREN`, a child serves on port 9001. A daemon serves on port 9002: it has a session of its own, and its
//! parent has ended. Neither ends with the app.

use std::{env, fs, process::Command};

use rustix::process::{Pid, Signal, kill_process, setsid};

use crate::Result;

pub const DAEMONIZE: &str = "daemonize";

/// The command line of a process that serves, in which every word ends with a zero.
const SERVER: &[u8] = b"/ebb-test-app\0";

pub fn start_children() -> Result<()> {
    copy("9001")?.spawn()?;
    copy("9002")?.arg(DAEMONIZE).status()?;
    Ok(())
}

pub fn daemonize() -> Result<()> {
    setsid()?;
    Command::new(env::current_exe()?).spawn()?;
    Ok(())
}

fn copy(port: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env("PORT", port).env_remove("CHILDREN").env_remove("LOG_SIGNALS");
    Ok(command)
}

/// A letter for each process that serves, such as `S` for one that waits and `T` for one that is stopped.
pub fn states() -> Result<String> {
    let folders = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let servers = folders.filter(|folder| fs::read(folder.join("cmdline")).is_ok_and(|line| line == SERVER));
    let stats = servers.filter_map(|folder| fs::read_to_string(folder.join("stat")).ok());
    Ok(stats.filter_map(|stat| stat.rsplit_once(") ")?.1.chars().next()).collect())
}

/// Signals the container's first process, as a container runtime does.
pub fn signal_first(number: i32) -> Result<()> {
    Ok(kill_process(Pid::INIT, Signal::from_named_raw(number).ok_or("there is no such signal")?)?)
}
