//! A policy that misbehaves on request, to test the host.
//!
//! Its parameters begin with `autoscaling.ebb.dev/`:
//!
//! - `misbehave` names what `decide` does. Without it, `decide` asks for `pods` pods, by default 1.
//! - `subject` is the file, variable or address for a misbehaviour that reaches outside. The reason says how it went.
//! - `history-seconds` and `state-bytes` set how much of each the policy asks for.

use std::{
    env, fs,
    hint::black_box,
    io::{self, Read},
    net::{TcpStream, UdpSocket},
    thread,
    time::{Duration, SystemTime},
};

use ebb_sdk::{
    Fault,
    autoscaler::{self, Decision, Needs, Observation, Policy, Scale, Settings, Wake},
    lookup,
};

const MIB: usize = 1 << 20;

struct Unruly;

impl Policy for Unruly {
    fn configure(settings: &Settings) -> Result<Needs, Vec<Fault>> {
        Ok(Needs { history_seconds: number(settings, "history-seconds").unwrap_or(0), queries: vec![] })
    }

    fn decide(observation: &Observation) -> Result<Decision, String> {
        let settings = &observation.settings;
        let subject = parameter(settings, "subject").unwrap_or_default();
        let mut pods = number(settings, "pods").unwrap_or(1);
        let mut reason = "as requested".to_string();
        match parameter(settings, "misbehave") {
            None => {}
            Some("loop") => loop {
                black_box(());
            },
            Some("trap") => panic!("unruly by request"),
            Some("recurse") => pods = recurse(0),
            // Reserving without writing reaches the memory limit long before the time limit.
            Some("hog") => loop {
                black_box(Vec::<u8>::with_capacity(8 * MIB)).leak();
            },
            Some("flood") => reason = "x".repeat(5 * MIB),
            Some("chatter") => loop {
                println!("unruly by request");
            },
            Some("sleep") => thread::sleep(Duration::from_secs(3600)),
            Some("nap") => {
                thread::sleep(Duration::from_millis(1));
                let now = SystemTime::UNIX_EPOCH.elapsed().map_err(|error| error.to_string())?;
                reason = format!("woke at {}", now.as_millis());
            }
            Some("nonsense") => pods = u32::MAX,
            Some("refuse") => return Err("refused by request".into()),
            Some("zero") => pods = 0,
            Some("read-file") => reason = outcome(fs::read(subject).is_ok()),
            Some("write-file") => reason = outcome(fs::write(subject, "unruly").is_ok()),
            Some("read-variable") => reason = outcome(env::var_os(subject).is_some()),
            Some("read-input") => reason = outcome(io::stdin().read_exact(&mut [0]).is_ok()),
            Some("connect") => reason = outcome(TcpStream::connect(subject).is_ok()),
            Some("send") => {
                let sent = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.send_to(b"unruly", subject));
                reason = outcome(sent.is_ok());
            }
            Some(other) => return Err(format!("no misbehaviour is called {other}")),
        }
        let state = vec![0; number(settings, "state-bytes").unwrap_or(0) as usize];
        Ok(Decision { scale: Scale::Pods(pods), reason, state, wake: Wake::Tick })
    }
}

fn parameter<'a>(settings: &'a Settings, name: &str) -> Option<&'a str> {
    lookup(&settings.parameters, &[&format!("autoscaling.ebb.dev/{name}")]).map(|(_, value)| value)
}

fn number(settings: &Settings, name: &str) -> Option<u32> {
    parameter(settings, name)?.parse().ok()
}

fn outcome(allowed: bool) -> String {
    if allowed { "allowed" } else { "denied" }.into()
}

fn recurse(depth: u32) -> u32 {
    if black_box(depth) == u32::MAX { 0 } else { black_box(recurse(depth + 1)) }
}

autoscaler::export!(Unruly);
