//! Starts `ebb up`, and talks to it.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
    sync::{LazyLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Bounds every wait. It is far more than a busy machine needs, since only a failing test reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(90);

pub const HELLO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/hello.yaml");

/// The path of the component from `tests/guest`.
pub static GUEST: LazyLock<PathBuf> = LazyLock::new(|| component("ebb-test-guest"));

pub static FAULTY: LazyLock<PathBuf> = LazyLock::new(|| component("ebb-faulty"));

pub fn component(package: &str) -> PathBuf {
    // The outer cargo may hold the lock on its own target directory.
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", package, "--target", "wasm32-wasip2", "--profile", "plugin"]);
    let built = cargo.arg("--target-dir").arg(&target).env_remove("RUSTFLAGS").output().expect("cargo runs");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    target.join(format!("wasm32-wasip2/plugin/{}.wasm", package.replace('-', "_")))
}

pub fn service(name: &str, pod: Value) -> Value {
    let kind = "serving.knative.dev/v1";
    json!({"apiVersion": kind, "kind": "Service", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

pub fn guest(name: &str) -> Value {
    service(name, json!({"runtimeClassName": "wasm", "containers": [{"image": *GUEST}]}))
}

/// A user's home, with no container engine and no kubeconfig. Commands run in it.
pub struct Home {
    folder: TempDir,
    engine: String,
    /// A command that runs ebb, such as `prlimit` with its arguments.
    wrapper: &'static [&'static str],
}

impl Home {
    pub fn new() -> Self {
        Self::with_engine("unix:///no/engine.sock".into())
    }

    pub fn with_engine(engine: String) -> Self {
        Self { folder: tempfile::tempdir().expect("a folder"), engine, wrapper: &[] }
    }

    /// For a test that runs as root: like any other user, ebb may then not touch the files of a container's user.
    pub fn without_privileges(self) -> Self {
        self.with_wrapper(&["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-fowner"])
    }

    pub fn with_wrapper(self, wrapper: &'static [&'static str]) -> Self {
        Self { wrapper, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path(if cfg!(target_os = "macos") { "Library/Application Support/ebb" } else { ".local/share/ebb" })
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let words = [self.wrapper, &[env!("CARGO_BIN_EXE_ebb")], words].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env_clear().stdin(Stdio::null());
        command.env("HOME", self.folder.path()).env("DOCKER_HOST", &self.engine);
        command
    }

    pub fn run(&self, words: &[&str]) -> Output {
        self.command(words).output().expect("ebb starts")
    }

    #[track_caller]
    pub fn output(&self, words: &[&str]) -> String {
        let output = self.run(words);
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// The standard error of a command that must fail.
    #[track_caller]
    pub fn error_output(&self, words: &[&str]) -> String {
        let output = self.run(words);
        assert_eq!(output.status.code(), Some(1), "{words:?}: {}", String::from_utf8_lossy(&output.stdout));
        String::from_utf8_lossy(&output.stderr).into()
    }

    /// Returns the file's name.
    pub fn save(&self, manifest: impl ToString) -> &'static str {
        fs::write(self.path("app.yaml"), manifest.to_string()).expect("room for a manifest");
        "app.yaml"
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) -> String {
        self.output(&["apply", "-f", self.save(manifest)])
    }

    pub fn up(&self, flags: &[&str]) -> Up {
        self.up_with(flags, &[])
    }

    pub fn up_with(&self, flags: &[&str], variables: &[(&str, &str)]) -> Up {
        let mut command = self.command(&["up", "--port", "0"]);
        command.args(flags).envs(variables.to_vec());
        Up::start(command)
    }

    /// For the API of the `ebb up` that runs now.
    pub async fn client(&self) -> kube::Client {
        ebb_net::tls::provider();
        let kubeconfig = kube::config::Kubeconfig::read_from(self.data_dir().join("kubeconfig")).expect("a kubeconfig");
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.expect("a context");
        config.proxy_url = None;
        config.try_into().expect("a client")
    }
}

/// A child process that is killed when dropped, also when a test fails.
pub struct Background(pub Child);

impl Background {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().expect("the program starts"))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("the program ends");
    }
}

/// What a child process prints.
pub struct Lines(mpsc::Receiver<String>);

impl Lines {
    pub fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self(lines)
    }

    /// The next lines, of which the last contains `part`.
    #[track_caller]
    pub fn through(&self, part: &str) -> Vec<String> {
        let mut seen = Vec::new();
        while let Ok(line) = self.0.recv_timeout(TIMEOUT) {
            if seen.push_mut(line).contains(part) {
                return seen;
            }
        }
        panic!("the program did not print {part:?}, but {seen:#?}");
    }

    #[track_caller]
    pub fn until(&self, part: &str) -> String {
        self.through(part).pop().expect("a line")
    }

    /// The port that the program has chosen, which it prints after `prefix`.
    #[track_caller]
    pub fn port_after(&self, prefix: &str) -> u16 {
        let line = self.until(prefix);
        let digits =
            line.split_once(prefix).and_then(|(_, rest)| rest.split(|next: char| !next.is_ascii_digit()).next());
        digits.and_then(|digits| digits.parse().ok()).expect("a port")
    }
}

/// A running `ebb up`. Dropping it is a crash: the process gets SIGKILL.
pub struct Up {
    process: Background,
    pub lines: Lines,
    pub http: HttpClient,
}

impl Up {
    pub fn start(mut command: Command) -> Self {
        let mut process = Background::spawn(command.stdout(Stdio::piped()));
        let lines = Lines::of(process.0.stdout.take().expect("a pipe"));
        Self { http: HttpClient(lines.port_after("ebb is up at 127.0.0.1:")), process, lines }
    }

    pub fn id(&self) -> u32 {
        self.process.0.id()
    }

    #[track_caller]
    pub fn until_line(&self, part: &str) -> String {
        self.lines.until(part)
    }

    /// Reads the lines that have come since the last read.
    pub fn has_printed(&self, part: &str) -> bool {
        self.lines.0.try_iter().any(|line| line.contains(part))
    }

    pub fn interrupt(&self) {
        kill_process(Pid::from_child(&self.process.0), Signal::INT).expect("a running process");
    }

    pub fn wait(mut self) -> ExitStatus {
        eventually("ebb has ended", || self.process.0.try_wait().expect("a child"))
    }
}

/// Sends HTTP requests to a port on loopback.
#[derive(Clone, Copy)]
pub struct HttpClient(pub u16);

impl HttpClient {
    pub fn try_post(self, service: &str, path: &str, body: &str) -> io::Result<(u16, String)> {
        let (host, length) = (format!("{service}.default.localhost:{}", self.0), body.len());
        self.send(&format!("POST {path} HTTP/1.0\r\nhost: {host}\r\ncontent-length: {length}\r\n\r\n{body}"))
    }

    /// Returns the status and the body.
    pub fn send(self, request: &str) -> io::Result<(u16, String)> {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", self.0))?, String::new());
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut answer)?;
        let parts = answer
            .split_once("\r\n\r\n")
            .and_then(|(head, body)| Some((head.split(' ').nth(1)?.parse().ok()?, body.into())));
        parts.ok_or_else(|| io::Error::other(answer))
    }

    #[track_caller]
    pub fn post(self, service: &str, path: &str) -> (u16, String) {
        self.try_post(service, path, "").expect("an answer")
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
