//! Reads the trees of processes from `/proc`.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use procfs_core::{
    FromRead,
    process::{ProcState, Stat},
};
use rustix::process::{Pid, Signal, kill_process};

const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// One of the app's processes.
#[derive(Clone, Copy)]
pub struct Member {
    pub pid: Pid,
    pub parent: i32,
}

impl Member {
    /// One that has ended meanwhile needs no signal.
    pub fn signal(self, signal: Signal) {
        let _ = kill_process(self.pid, signal);
    }

    /// `None` once it is gone.
    pub fn state(self) -> Option<ProcState> {
        stat(self.pid.as_raw_pid())?.state().ok()
    }
}

/// The processes that `is_root` picks among all, and their descendants. Each comes before its children.
pub fn trees(is_root: impl Fn(&Stat, &[Stat]) -> bool) -> anyhow::Result<Vec<Member>> {
    let all =
        Vec::from_iter(fs::read_dir("/proc")?.filter_map(|it| stat(it.ok()?.file_name().to_str()?.parse().ok()?)));
    let (mut found, mut next) = (Vec::from_iter(all.iter().filter(|stat| is_root(stat, &all))), 0);
    while let Some(parent) = found.get(next).map(|stat| stat.pid) {
        found.extend(all.iter().filter(|stat| stat.ppid == parent));
        next += 1;
    }
    Ok(found.iter().filter_map(|stat| Some(Member { pid: Pid::from_raw(stat.pid)?, parent: stat.ppid })).collect())
}

/// `None` if the process has ended meanwhile.
fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// Waits until none of `members` is in one of `states`, or `limit` has passed.
pub fn wait_while(members: &[Member], states: &[ProcState], limit: Duration) {
    let deadline = Instant::now() + limit;
    for member in members {
        while member.state().is_some_and(|state| states.contains(&state)) && Instant::now() < deadline {
            sleep(POLL_INTERVAL);
        }
    }
}
