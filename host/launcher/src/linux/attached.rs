//! An app that the container runtime has started. The launcher runs beside it, and can only pause it.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::bail;
use ebb_launcher::Config;
use procfs_core::process::Stat;
use rustix::process::{Pid, Signal, getpid, getppid};

use super::{
    pause::Paused,
    processes::{self, Member},
    supervisor::{App, Supervisor},
};

/// The commands of the two processes that stay after the hook has returned.
pub const GUARD: &str = "guard";
pub const SERVE: &str = "serve";

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub fn detach(config: &OsStr) -> anyhow::Result<()> {
    // The hook is over only once its output is closed.
    let mut guard = Command::new(env::current_exe()?);
    guard.arg(GUARD).arg(config).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    guard.process_group(0).spawn()?;
    Ok(())
}

/// Continues the app if the process that has paused it is killed, which here does not end the container.
pub fn guard(config: &OsStr) -> anyhow::Result<u8> {
    let program = env::current_exe()?;
    loop {
        // The program's path is gone for a moment while a restarted helper replaces it.
        let _ = Command::new(&program).arg(SERVE).arg(config).status();
        members(getpid())?.iter().for_each(|member| member.signal(Signal::CONT));
        sleep(RESTART_DELAY);
    }
}

pub fn serve(config: &Config) -> anyhow::Result<u8> {
    let app = Attached { guard: getppid().unwrap_or_else(getpid), paused: None };
    Supervisor::new(config, [Signal::CHILD.as_raw()])?.run(app)
}

struct Attached {
    guard: Pid,
    paused: Option<Paused>,
}

impl App for Attached {
    fn pause(&mut self) -> anyhow::Result<()> {
        self.paused.get_or_insert_default().stop(|| members(self.guard))
    }

    fn stop(&mut self) -> anyhow::Result<()> {
        bail!("the app's command is unknown, so it could not be started again")
    }

    fn wake(&mut self) -> anyhow::Result<()> {
        self.paused = None;
        Ok(())
    }
}

/// The container's first process, its orphans, and their descendants. The runtime starts a process from outside the
/// namespace, so its parent shows as 0, and all but the first of those are from `kubectl exec`.
fn members(guard: Pid) -> anyhow::Result<Vec<Member>> {
    let (cgroup, ours) = (fs::read("/proc/self/cgroup")?, [guard, getpid()].map(Pid::as_raw_pid));
    let is_here = |stat: &Stat| {
        !ours.contains(&stat.pid) && fs::read(format!("/proc/{}/cgroup", stat.pid)).is_ok_and(|it| it == cgroup)
    };
    let age = |stat: &Stat| (stat.starttime, stat.pid);
    processes::trees(|stat, all| match stat.ppid {
        0 => is_here(stat) && !all.iter().any(|other| other.ppid == 0 && age(other) < age(stat) && is_here(other)),
        1 => is_here(stat),
        _ => false,
    })
}
