//! The threads that turn signals and the helper's messages into events for the main loop.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    sync::mpsc::Sender,
    thread,
    time::Duration,
};

use ebb_launcher::{Config, Hello, Request};
use rustix::process::Signal;
use serde::Serialize;
use signal_hook::{consts::*, iterator::Signals};

const RECONNECT_INTERVAL: Duration = Duration::from_millis(200);

/// These say that the launcher itself has a fault, or cannot be caught.
const NOT_CAUGHT: [i32; 9] = [SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGPIPE, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP];

pub enum Event {
    Signal(Signal),
    Connected(UnixStream),
    Request(Request),
    Disconnected,
    /// A probe has closed its output, which began with this text.
    ProbeOutput {
        id: u64,
        text: String,
    },
}

pub fn all_signals() -> impl Iterator<Item = i32> {
    (1..32).filter(|number| !NOT_CAUGHT.contains(number))
}

pub fn watch_signals(numbers: impl IntoIterator<Item = i32>, events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new(numbers)?;
    thread::Builder::new().spawn(move || {
        signals.forever().filter_map(Signal::from_named_raw).try_for_each(|signal| events.send(Event::Signal(signal)))
    })?;
    Ok(())
}

pub fn watch_helper(config: &Config, events: Sender<Event>) -> io::Result<()> {
    let config = config.clone();
    thread::Builder::new().spawn(move || {
        loop {
            if let Ok(stream) = UnixStream::connect(&config.socket) {
                // Whatever has ended the connection, the app wakes.
                let _ = receive(&stream, &config, &events);
                let _ = events.send(Event::Disconnected);
            }
            thread::sleep(RECONNECT_INTERVAL);
        }
    })?;
    Ok(())
}

fn receive(stream: &UnixStream, config: &Config, events: &Sender<Event>) -> anyhow::Result<()> {
    send(stream, &Hello { container: config.container.clone() })?;
    events.send(Event::Connected(stream.try_clone()?))?;
    for line in BufReader::new(stream).lines() {
        events.send(Event::Request(serde_json::from_str(&line?)?))?;
    }
    Ok(())
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
