//! A policy that misbehaves on request, to test the host.
//!
//! Its parameters begin with `autoscaling.ebb.dev/`:
//!
//! - `misbehave` names what `decide` does. Without it, `decide` asks for `pods` pods, by default 1.
//!   `loop-in-configure` is the exception, and never gets that far.
//! - `subject` is the file, variable or address for a misbehaviour that reaches outside. The reason says how it went.
//!   `read-revision` is no misbehaviour: it reads the identity and `subject` seconds of responses, and gives them as
//!   its reason. `read-when-busy` reads the responses only while there are requests, and sleeps without them.
//!   `read-usage` leaves the requests and a line for each pod as its state, and sleeps.
//! - `history-seconds` and `state-bytes` set how much of each the policy asks for.

use std::{
    env, fs,
    hint::black_box,
    io::{self, Read},
    net::{TcpStream, UdpSocket},
    thread,
    time::{Duration, SystemTime},
};

use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy, Wake};

const MIB: usize = 1 << 20;

struct Faulty {
    misbehaviour: Option<String>,
    subject: String,
    pods: u32,
    history_seconds: u32,
    state_bytes: usize,
}

impl Policy for Faulty {
    fn configure(parameters: &mut Parameters) -> Self {
        let loops = parameters.text("misbehave") == Some("loop-in-configure");
        while black_box(loops) {}
        Self {
            misbehaviour: parameters.text("misbehave").map(Into::into),
            subject: parameters.text("subject").unwrap_or_default().into(),
            pods: parameters.number("pods", ..).unwrap_or(1),
            history_seconds: parameters.number("history-seconds", ..).unwrap_or(0),
            state_bytes: parameters.number("state-bytes", ..).unwrap_or(0),
        }
    }

    fn needs(&self) -> Needs {
        Needs::history(self.history_seconds)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let (subject, mut pods) = (self.subject.as_str(), self.pods);
        let mut reason = "as requested".to_string();
        match self.misbehaviour.as_deref() {
            None => {}
            Some("loop") => loop {
                black_box(());
            },
            Some("trap") => panic!("trap by request"),
            Some("recurse") => pods = recurse(0),
            // Reserving without writing reaches the memory limit long before the time limit.
            Some("hog") => loop {
                black_box(Vec::<u8>::with_capacity(8 * MIB)).leak();
            },
            Some("flood") => reason = "x".repeat(5 * MIB),
            Some("chatter") => loop {
                println!("chatter by request");
            },
            Some("sleep") => thread::sleep(Duration::from_secs(3600)),
            Some("nap") => {
                thread::sleep(Duration::from_millis(1));
                let now = SystemTime::UNIX_EPOCH.elapsed().map_err(|error| error.to_string())?;
                reason = format!("woke at {}", now.as_millis());
            }
            Some("remember") => {
                let first =
                    observation.state.first_chunk().map_or(observation.now_ms, |time| u64::from_le_bytes(*time));
                println!("remembering");
                return Ok(Decision::pods(pods, format!("first called at {first}")).with_state(first.to_le_bytes()));
            }
            Some("read-revision") => reason = describe_revision(observation, subject.parse().unwrap_or(60)),
            Some("read-when-busy") if observation.in_flight > 0 => reason = describe_revision(observation, 60),
            Some("read-when-busy") => return Ok(Decision { wake: Wake::Idle, ..Decision::pods(0, "idle") }),
            Some("read-usage") => {
                return Ok(Decision::pods(pods, reason).with_state(describe_usage(observation)).with_wake(Wake::Idle));
            }
            Some("nonsense") => pods = u32::MAX,
            Some("refuse") => return Err("refused by request".into()),
            Some("zero") => pods = 0,
            Some("read-file") => reason = outcome(fs::read(subject).is_ok()),
            Some("write-file") => reason = outcome(fs::write(subject, "faulty").is_ok()),
            Some("read-variable") => reason = outcome(env::var_os(subject).is_some()),
            Some("read-input") => reason = outcome(io::stdin().read_exact(&mut [0]).is_ok()),
            Some("connect") => reason = outcome(TcpStream::connect(subject).is_ok()),
            Some("send") => {
                let sent = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.send_to(b"faulty", subject));
                reason = outcome(sent.is_ok());
            }
            Some(other) => return Err(format!("no misbehaviour is called {other}")),
        }
        Ok(Decision::pods(pods, reason).with_state(vec![0; self.state_bytes]))
    }
}

fn describe_revision(observation: &Observation, seconds: u32) -> String {
    let (identity, responses) = (observation.identity(), observation.responses(seconds));
    let (name, service) = (identity.name, identity.service.unwrap_or_default());
    let (succeeded, failed) = (responses.statuses.success, responses.statuses.server_error);
    let p95 = responses.total.percentile_ms(95.0).unwrap_or(0.0);
    format!("{}/{name} of {service}: {succeeded} succeeded, {failed} failed, p95 {p95:.0} ms", identity.namespace)
}

fn describe_usage(observation: &Observation) -> String {
    let usage = observation.usage();
    let mut pods =
        Vec::from_iter(usage.pods.iter().map(|pod| format!("\n{} {} {}", pod.name, pod.cpu_cores, pod.memory_bytes)));
    pods.sort();
    format!("{:?} {:?}{}", usage.cpu_request_cores, usage.memory_request_bytes, pods.concat())
}

fn outcome(allowed: bool) -> String {
    if allowed { "allowed" } else { "denied" }.into()
}

fn recurse(depth: u32) -> u32 {
    if black_box(depth) == u32::MAX { 0 } else { black_box(recurse(depth + 1)) }
}

autoscaler::export!(Faulty);
