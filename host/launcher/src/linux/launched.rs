//! An app that the launcher has started, as the first process of its container.

use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use ebb_launcher::Config;
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};
use signal_hook::low_level::signal_name;

use super::{
    events,
    pause::Paused,
    processes::{self, Member},
    sockets::is_any_listening,
    supervisor::{App, Supervisor},
};

/// How often processes that outlive the app's first are looked for, and how long SIGKILL may take to end them.
const KILL_INTERVAL: Duration = Duration::from_millis(5);
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

pub fn run(config: &Config, command: &[OsString]) -> anyhow::Result<u8> {
    // In a pod that shares its process namespace, orphans would otherwise go to another container.
    set_child_subreaper(Some(getpid()))?;
    let supervisor = Supervisor::new(config, events::all_signals())?;
    supervisor.run(Launched {
        state: State::Running(start(command)?, None),
        command,
        stop_signal: config.stop_signal.as_deref().and_then(parse_signal).unwrap_or(Signal::TERM),
        grace: Duration::from_secs(config.grace_seconds),
        was_listening: false,
        is_wanted: true,
        is_pod_ending: false,
        is_container_ending: false,
    })
}

enum State {
    Running(Pid, Option<Paused>),
    /// The first process has had the stop signal, and is killed at this time.
    Stopping(Pid, Instant),
    /// The first process has ended at this time. The others are killed, as when a container ends.
    Killing(Instant),
    Stopped,
    Exited(u8),
}

struct Launched<'a> {
    state: State,
    command: &'a [OsString],
    stop_signal: Signal,
    grace: Duration,
    /// When it was last stopped.
    was_listening: bool,
    /// Whether a stopped app starts again.
    is_wanted: bool,
    is_pod_ending: bool,
    is_container_ending: bool,
}

impl App for Launched<'_> {
    fn pause(&mut self) -> anyhow::Result<()> {
        match &mut self.state {
            State::Running(_, paused @ None) if !self.is_container_ending => {
                paused.insert(Paused::default()).stop(members)
            }
            _ => Ok(()),
        }
    }

    fn stop(&mut self) -> anyhow::Result<()> {
        if let (State::Running(first, _), false) = (&self.state, self.is_container_ending) {
            self.was_listening = is_any_listening(&members()?);
            kill_process(*first, self.stop_signal).context("cannot signal the app")?;
            self.state = State::Stopping(*first, Instant::now() + self.grace);
        }
        self.is_wanted = false;
        Ok(())
    }

    fn wake(&mut self) -> anyhow::Result<()> {
        self.is_wanted = true;
        match &mut self.state {
            State::Running(_, paused) => drop(paused.take()),
            State::Stopped => self.state = State::Running(start(self.command)?, None),
            _ => {}
        }
        Ok(())
    }

    fn stop_deadline(&self) -> Option<Instant> {
        match self.state {
            State::Stopping(_, deadline) => Some(deadline.max(Instant::now() + KILL_INTERVAL)),
            State::Killing(_) => Some(Instant::now() + KILL_INTERVAL),
            _ => None,
        }
    }

    fn check_listening(&self) -> anyhow::Result<()> {
        ensure!(!self.was_listening || is_any_listening(&members()?), "it does not listen");
        Ok(())
    }

    fn end(&mut self) {
        self.is_pod_ending = true;
    }

    fn signal(&mut self, signal: Signal) {
        // If the image's configuration is unknown, so is the signal with which the kubelet ends the container.
        let is_final = signal == self.stop_signal || signal == Signal::TERM || self.is_pod_ending;
        match &mut self.state {
            State::Running(first, paused) => {
                paused.take_if(|_| is_final);
                if let Err(error) = kill_process(*first, signal) {
                    eprintln!("ebb-launcher: cannot pass signal {} to the app: {error}", signal.as_raw());
                }
            }
            // Many apps take a second signal as a demand to quit at once.
            _ => self.is_container_ending |= is_final,
        }
    }

    fn reaped(&mut self, child: Pid, code: u8) {
        match self.state {
            State::Running(first, _) | State::Stopping(first, _) if first != child => {}
            State::Stopping(..) if !self.is_container_ending => self.state = State::Killing(Instant::now()),
            State::Running(..) | State::Stopping(..) => self.state = State::Exited(code),
            _ => {}
        }
    }

    fn advance(&mut self) -> anyhow::Result<Option<u8>> {
        match self.state {
            State::Exited(code) => return Ok(Some(code)),
            State::Killing(_) | State::Stopped if self.is_container_ending => return Ok(Some(0)),
            State::Stopping(first, deadline) if deadline <= Instant::now() => {
                kill_process(first, Signal::KILL).context("cannot kill the app")?;
            }
            State::Killing(since) => {
                let left = members()?;
                ensure!(left.is_empty() || since.elapsed() < KILL_TIMEOUT, "cannot end the app's processes");
                left.iter().for_each(|member| member.signal(Signal::KILL));
                if left.is_empty() {
                    self.state =
                        if self.is_wanted { State::Running(start(self.command)?, None) } else { State::Stopped };
                }
            }
            _ => {}
        }
        Ok(None)
    }
}

/// What `kubectl exec` starts does not descend from the launcher.
fn members() -> anyhow::Result<Vec<Member>> {
    let own = getpid().as_raw_pid();
    processes::trees(|stat, _| stat.ppid == own)
}

fn start(command: &[OsString]) -> anyhow::Result<Pid> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    // In a group of its own, so that an app which signals its group does not have that signal passed back to it.
    let child = Command::new(program).args(arguments).process_group(0).spawn();
    Ok(Pid::from_child(&child.with_context(|| format!("cannot start {program:?}"))?))
}

/// Such as `SIGQUIT`, `QUIT` or `3`.
fn parse_signal(text: &str) -> Option<Signal> {
    let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
    let number = text.parse().ok().or_else(|| events::all_signals().find(|number| signal_name(*number) == Some(&name)));
    Signal::from_named_raw(number?)
}
