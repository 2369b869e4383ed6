//! Stops an app's processes by signal, and continues them.

use std::{collections::HashSet, time::Duration};

use anyhow::Context;
use procfs_core::process::ProcState;
use rustix::{
    io::Errno,
    process::{Signal, kill_process},
};

use super::{
    prefork::Prefork,
    processes::{self, Member},
};

/// A process that is in the middle of a fork still gets its child, so the search is repeated once all have stopped.
const MAX_SEARCHES: usize = 20;
const STOP_TIMEOUT: Duration = Duration::from_millis(100);

/// The processes run again when this is dropped.
#[derive(Default)]
pub struct Paused {
    /// Each comes before its children, so that no parent sees a child that is stopped.
    stopped: Vec<Member>,
    servers: Vec<Prefork>,
}

impl Paused {
    /// If one process may not be signalled, it stops none: the others may be what that one depends on.
    pub fn stop(&mut self, members: impl Fn() -> anyhow::Result<Vec<Member>>) -> anyhow::Result<()> {
        let outcome = self.stop_each(members);
        match outcome {
            Ok(()) => self.servers = Prefork::find(&self.stopped),
            Err(_) => *self = Self::default(),
        }
        outcome
    }

    fn stop_each(&mut self, members: impl Fn() -> anyhow::Result<Vec<Member>>) -> anyhow::Result<()> {
        let mut seen = HashSet::new();
        for _ in 0..MAX_SEARCHES {
            let mut new = members()?;
            // One that somebody else has stopped is theirs to continue.
            new.retain(|member| seen.insert(member.pid) && member.state() != Some(ProcState::Stopped));
            if new.is_empty() {
                break;
            }
            for member in &new {
                match kill_process(member.pid, Signal::STOP) {
                    Err(Errno::SRCH) => {}
                    sent => {
                        sent.with_context(|| format!("cannot stop process {}", member.pid.as_raw_pid()))?;
                        self.stopped.push(*member);
                    }
                }
            }
            processes::wait_while(&new, &[ProcState::Running, ProcState::Sleeping, ProcState::Waiting], STOP_TIMEOUT);
        }
        Ok(())
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        let connections = Vec::from_iter(self.servers.iter().map(Prefork::connect_for_each_worker));
        let is_server = |member: &&Member| self.servers.iter().any(|server| server.parent.pid == member.pid);
        let (servers, others): (Vec<_>, Vec<_>) = self.stopped.iter().rev().partition(is_server);
        let resume = |member: &Member| member.signal(Signal::CONT);
        others.into_iter().for_each(resume);
        self.servers.iter().for_each(Prefork::wait_for_workers);
        drop(connections);
        servers.into_iter().for_each(resume);
    }
}
