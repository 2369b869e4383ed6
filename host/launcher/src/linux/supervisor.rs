//! The main loop: it reaps children, and passes signals and the helper's requests to the app.

use std::{
    os::unix::net::UnixStream,
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use ebb_launcher::{Action, Config, Reply, Request};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, wait};

use super::{
    events::{self, Event},
    probes::Probes,
};

/// The app in this container.
pub trait App {
    fn pause(&mut self) -> anyhow::Result<()>;
    /// Only begins to end the app.
    fn stop(&mut self) -> anyhow::Result<()>;
    fn wake(&mut self) -> anyhow::Result<()>;

    /// While the app is ending: when to call [`Self::advance`] at the latest.
    fn stop_deadline(&self) -> Option<Instant> {
        None
    }
    fn check_listening(&self) -> anyhow::Result<()> {
        Ok(())
    }
    fn end(&mut self) {}
    fn signal(&mut self, _signal: Signal) {}
    fn reaped(&mut self, _child: Pid, _code: u8) {}

    /// Called after each event. Returns the container's exit code, if it ends now.
    fn advance(&mut self) -> anyhow::Result<Option<u8>> {
        Ok(None)
    }
}

pub struct Supervisor {
    events: Receiver<Event>,
    helper: Option<UnixStream>,
    probes: Probes,
    /// The requests that are answered once the app has ended.
    stops: Vec<u64>,
    is_pod_ending: bool,
}

impl Supervisor {
    pub fn new(config: &Config, signals: impl IntoIterator<Item = i32>) -> anyhow::Result<Self> {
        let (sender, events) = mpsc::channel();
        events::watch_signals(signals, sender.clone())?;
        events::watch_helper(config, sender.clone())?;
        let probes = Probes::new(config.probes.clone(), sender);
        Ok(Self { events, helper: None, probes, stops: Vec::new(), is_pod_ending: false })
    }

    pub fn run(mut self, mut app: impl App) -> anyhow::Result<u8> {
        loop {
            let deadline = app.stop_deadline().into_iter().chain(self.probes.deadline()).min();
            let limit = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if let Ok(event) = self.events.recv_timeout(limit) {
                self.handle(event, &mut app)?;
            }
            if let Some(code) = app.advance()? {
                return Ok(code);
            }
            let stops = self.stops.extract_if(.., |_| app.stop_deadline().is_none());
            let replies = Vec::from_iter(stops.map(|id| Reply { id, error: None }).chain(self.probes.take_finished()));
            replies.iter().for_each(|reply| self.reply(reply));
        }
    }

    fn handle(&mut self, event: Event, app: &mut impl App) -> anyhow::Result<()> {
        match event {
            Event::Signal(Signal::CHILD) => {
                while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
                    self.probes.reaped(child, exit_code(status));
                    app.reaped(child, exit_code(status));
                }
            }
            Event::Signal(signal) => app.signal(signal),
            Event::Connected(stream) => self.helper = Some(stream),
            Event::Request(request) => self.serve(request, app)?,
            Event::Disconnected => {
                (self.helper, self.stops) = (None, Vec::new());
                self.probes.cancel();
                if !self.is_pod_ending {
                    app.wake()?;
                }
            }
            Event::ProbeOutput { id, text } => self.probes.set_output(id, text),
        }
        Ok(())
    }

    /// Fails only if the app cannot be started, which ends the container.
    fn serve(&mut self, Request { id, action }: Request, app: &mut impl App) -> anyhow::Result<()> {
        if matches!(action, Action::Pause | Action::Stop) {
            self.probes.cancel().iter().for_each(|reply| self.reply(reply));
        }
        let (outcome, is_done) = match action {
            Action::Pause => (app.pause(), true),
            Action::Stop => (app.stop().map(|()| self.stops.push(id)), false),
            Action::Wake => (Ok(app.wake()?), true),
            Action::CheckListening => (app.check_listening(), true),
            Action::End => {
                self.is_pod_ending = true;
                app.end();
                (Ok(()), true)
            }
            Action::Probe { index, seconds } => (self.probes.start(id, index, seconds), false),
        };
        if is_done || outcome.is_err() {
            self.reply(&Reply { id, error: outcome.err().map(|error| format!("{error:#}")) });
        }
        Ok(())
    }

    fn reply(&self, reply: &Reply) {
        // An event follows if the helper has gone.
        self.helper.iter().for_each(|helper| drop(events::send(helper, reply)));
    }
}

/// As a container runtime reports it.
fn exit_code(status: WaitStatus) -> u8 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or_default() as u8
}
