//! The built launcher, between real processes and the helper's end of its socket.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Read, Write},
    net::TcpStream,
    os::unix::net::{UnixListener, UnixStream},
    process::{Child, ChildStdout, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use ebb_launcher::*;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Prints its pid and those of two descendants, of which one has left its session and lost its parent. It names each signal
/// that it gets, and exits with 7 at SIGTERM or SIGQUIT unless its argument says `stubborn`.
const APP: &str = r#"
import os, signal, sys, time
def linger():
    os.write(writer, b"%d " % os.getpid())
    os.close(writer)
    time.sleep(600)
reader, writer = os.pipe()
if os.fork() == 0:
    linger()
if os.fork() == 0:
    os.setsid()
    linger() if os.fork() == 0 else os._exit(0)
os.close(writer)
os.wait()
signals = {signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print(os.getpid(), os.fdopen(reader).read(), flush=True)
while True:
    number = signal.sigwait(signals)
    print(number.name, flush=True)
    if number != signal.SIGHUP and sys.argv[1:] != ["stubborn"]:
        sys.exit(7)
"#;

struct Launcher {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    listener: UnixListener,
    socket: BufReader<UnixStream>,
    /// The processes of the app's latest start.
    pids: Vec<i32>,
    last_id: u64,
    _directory: TempDir,
}

fn until(goal: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {goal}");
        sleep(Duration::from_millis(5));
    }
}

/// The letter that `ps` shows, or `-` for a process that is gone.
fn state(pid: i32) -> char {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok();
    stat.and_then(|stat| stat.rsplit_once(") ")?.1.chars().next()).unwrap_or('-')
}

fn states(pids: &[i32]) -> String {
    pids.iter().copied().map(state).collect()
}

fn accept(listener: &UnixListener) -> BufReader<UnixStream> {
    let mut socket = BufReader::new(listener.accept().unwrap().0);
    socket.get_ref().set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    let hello: Hello = serde_json::from_str(&(&mut socket).lines().next().unwrap().unwrap()).unwrap();
    assert_eq!(hello.container, "app");
    socket
}

impl Launcher {
    fn start(config: Config, command: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let config = Config { socket: directory.path().join("socket"), container: "app".into(), ..config };
        let listener = UnixListener::bind(&config.socket).unwrap();
        let mut launcher = Command::new(env!("CARGO_BIN_EXE_ebb-launcher"));
        launcher.args([RUN, &serde_json::to_string(&config).unwrap()]).args(command);
        let mut process = launcher.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        Self {
            process,
            output,
            socket: accept(&listener),
            listener,
            pids: Vec::new(),
            last_id: 0,
            _directory: directory,
        }
    }

    fn with_app() -> Self {
        Self::start(Config { grace_seconds: 600, ..Config::default() }, &["python3", "-c", APP])
    }

    fn line(&mut self) -> String {
        self.output.next().unwrap().unwrap()
    }

    /// Waits until [`APP`] has started.
    fn app(&mut self) -> Vec<i32> {
        self.pids = self.line().split_whitespace().map(|pid| pid.parse().unwrap()).collect();
        assert_eq!(self.pids.len(), 3);
        self.pids.clone()
    }

    fn send(&mut self, action: Action) {
        self.last_id += 1;
        writeln!(self.socket.get_mut(), "{}", serde_json::to_string(&Request { id: self.last_id, action }).unwrap())
            .unwrap();
    }

    fn error(&mut self) -> Option<String> {
        serde_json::from_str::<Reply>(&(&mut self.socket).lines().next().unwrap().unwrap()).unwrap().error
    }

    fn request(&mut self, action: Action) {
        self.send(action);
        assert_eq!(self.error(), None);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn restart_helper(&mut self) {
        self.socket.get_ref().shutdown(std::net::Shutdown::Both).unwrap();
        self.socket = accept(&self.listener);
    }

    fn exit_code(&mut self) -> Option<i32> {
        until("the launcher exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }
}

impl Drop for Launcher {
    /// In a container, the kernel ends the other processes with the first.
    fn drop(&mut self) {
        let left = self.pids.iter().filter(|pid| state(**pid) != '-').filter_map(|pid| Pid::from_raw(*pid));
        left.for_each(|pid| kill_process(pid, Signal::KILL).unwrap_or_default());
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn pause_stops_every_descendant_until_a_wake_or_the_helpers_crash() {
    let mut launcher = Launcher::with_app();
    let app = launcher.app();
    launcher.request(Action::Pause);
    until("all are stopped", || states(&app) == "TTT");
    launcher.request(Action::Wake);
    assert!(!states(&app).contains(['T', '-']), "{}", states(&app));

    launcher.request(Action::Pause);
    until("all are stopped", || states(&app) == "TTT");
    launcher.restart_helper();
    until("all run", || states(&app) == "SSS");
}

#[test]
fn signals_reach_the_app_and_its_exit_code_is_the_containers() {
    let mut launcher = Launcher::with_app();
    launcher.app();
    launcher.signal(Signal::HUP);
    assert_eq!(launcher.line(), "SIGHUP");
    launcher.request(Action::Pause);
    launcher.signal(Signal::TERM);
    assert_eq!((launcher.line().as_str(), launcher.exit_code()), ("SIGTERM", Some(7)));

    let mut launcher = Launcher::with_app();
    kill_process(Pid::from_raw(launcher.app()[0]).unwrap(), Signal::KILL).unwrap();
    assert_eq!(launcher.exit_code(), Some(137));
}

#[test]
fn missing_program_is_named() {
    let config = serde_json::to_string(&Config::default()).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_ebb-launcher")).args([RUN, &config, "/absent"]).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("cannot start \"/absent\": No such file"), "{message}");
    assert_eq!(output.status.code(), Some(128));
}

#[test]
fn stop_ends_all_with_the_images_signal_and_a_wake_starts_the_app_again() {
    let config = Config { stop_signal: Some("quit".into()), grace_seconds: 600, ..Config::default() };
    let mut launcher = Launcher::start(config, &["python3", "-c", APP]);
    for wake in [|it: &mut Launcher| it.request(Action::Wake), Launcher::restart_helper] {
        let app = launcher.app();
        launcher.request(Action::Stop);
        assert_eq!((launcher.line().as_str(), states(&app).as_str()), ("SIGQUIT", "---"));
        wake(&mut launcher);
    }
    launcher.app();
}

#[test]
fn app_that_ignores_its_signal_is_killed_after_its_grace_and_a_wake_meanwhile_starts_the_next() {
    let config = Config { grace_seconds: 3, ..Config::default() };
    let mut launcher = Launcher::start(config, &["python3", "-c", APP, "stubborn"]);
    let first = launcher.app();
    launcher.send(Action::Stop);
    assert_eq!(launcher.line(), "SIGTERM");
    launcher.send(Action::Wake);
    launcher.app();
    assert_eq!(states(&first), "---");
}

#[test]
fn stopped_app_is_not_started_for_its_pods_deletion() {
    let mut launcher = Launcher::with_app();
    launcher.app();
    launcher.request(Action::Stop);
    assert_eq!(launcher.line(), "SIGTERM");
    launcher.request(Action::End);
    launcher.restart_helper();
    // As from the kubelet, for an image whose stop signal ebb could not read.
    launcher.signal(Signal::WINCH);
    assert_eq!(launcher.exit_code(), Some(0));
    assert!(launcher.output.next().is_none());
}

#[test]
fn app_that_listened_has_started_only_once_it_listens_again() {
    let listen_on_hangup = APP.replace(
        "    print(number.name",
        "    socket = __import__('socket').create_server(('127.0.0.1', 0))\n    print(number.name",
    );
    let mut launcher =
        Launcher::start(Config { grace_seconds: 600, ..Config::default() }, &["python3", "-c", &listen_on_hangup]);
    for listened_before in [false, true] {
        launcher.app();
        launcher.send(Action::CheckListening);
        assert_eq!(launcher.error().is_some(), listened_before);
        launcher.signal(Signal::HUP);
        assert_eq!(launcher.line(), "SIGHUP");
        launcher.request(Action::CheckListening);
        launcher.request(Action::Stop);
        assert_eq!(launcher.line(), "SIGTERM");
        launcher.request(Action::Wake);
    }
    launcher.app();
}

#[test]
fn exec_probes_give_their_output_and_time_out() {
    let commands = ["true", "echo no database; exit 3", "exec sleep 600"];
    let probes = commands.map(|script| ["sh", "-c", script].map(String::from).into()).into_iter().enumerate().collect();
    let mut launcher = Launcher::start(Config { probes, ..Config::default() }, &["python3", "-c", APP]);
    launcher.app();
    for (index, seconds, error) in [
        (0, 60, None),
        (1, 60, Some("the command exited with 3: \"no database\"")),
        (2, 1, Some("the command did not end in time")),
        (3, 1, Some("there is no such probe")),
    ] {
        launcher.send(Action::Probe { index, seconds });
        assert_eq!(launcher.error().as_deref(), error);
    }
    // These share one run, and so its time limit.
    [3, 600, 600].into_iter().for_each(|seconds| launcher.send(Action::Probe { index: 2, seconds }));
    assert_eq!([(); 3].map(|()| launcher.error().is_some()), [true; 3]);
}

#[test]
fn gunicorn_keeps_its_workers_after_a_pause_that_outlasts_its_timeout() {
    let package = std::env::var("EBB_TEST_GUNICORN").expect("`make test` installs gunicorn and sets EBB_TEST_GUNICORN");
    let script = "PYTHONPATH=$0 exec python3 -m gunicorn --workers=3 --timeout=8 --bind=127.0.0.1:0 --access-logfile=- \
        --access-logformat='served by %(p)s' wsgiref.simple_server:demo_app 2>&1";
    let mut launcher = Launcher::start(Config::default(), &["sh", "-c", script, &package]);
    let mut address = String::new();
    while launcher.pids.len() < 4 {
        let line = launcher.line();
        if let Some((_, rest)) = line.split_once("Listening at: http://") {
            let (listened, parent) = rest.split_once(' ').unwrap();
            address = listened.into();
            launcher.pids.push(parent.trim_matches(['(', ')']).parse().unwrap());
        }
        launcher.pids.extend(line.split_once("worker with pid: ").map(|(_, pid)| pid.parse::<i32>().unwrap()));
    }
    let get = |launcher: &mut Launcher| {
        let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        let line = launcher.line();
        assert!(response.starts_with("HTTP/1.0 200") && line.starts_with("served by"), "{line}\n{response}");
    };
    get(&mut launcher);
    let pids = launcher.pids.clone();
    until("every worker has booted", || states(&pids) == "SSSS");
    launcher.request(Action::Pause);
    // The time asleep is what is tested.
    sleep(Duration::from_secs(9));
    launcher.request(Action::Wake);
    // The parent looks at its workers as soon as it runs, and logs a timeout before it waits again.
    until("all wait again", || !states(&pids).contains(['R', 'D', 'T']));
    get(&mut launcher);
}
