//! The app that the benchmark deploys. It has no dependencies, so that it costs little beside what is measured.
//!
//! `GET /?sleep=MS` waits, then answers `POD REVISION LISTENING PEAK`: the last two are when it began to listen, in
//! milliseconds since the epoch, and the most requests that it has had in flight. A request's body is dropped, and
//! `GET /?bytes=N` answers with that many. With `compute=MICROSECONDS`, a request first uses that much processor time.
//! With `session=N&miss=MS`, it waits that long unless N is among its last 32 sessions, and answers `hit` or `miss`.
//! The variable `START_MS` makes the app take that much longer to start, and `FAIL_EVERY=N` answers every Nth request with 500.
//!
//! `?resumes=1` answers `POD LISTENING RESUMES`, which ends with how often SIGCONT has come. Given a command, this program
//! is a [`stopwatch`] for it.

mod stopwatch;

use std::io::{self, BufRead, BufReader, BufWriter, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, thread};

static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
static REQUESTS: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static RESUMES: AtomicUsize = AtomicUsize::new(0);
/// The latest comes last.
static SESSIONS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
const MAX_SESSIONS: usize = 32;
const SIGTERM: i32 = 15;
const SIGCONT: i32 = 18;
const CLOCK_THREAD_CPUTIME_ID: i32 = 3;

unsafe extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    safe fn _exit(status: i32) -> !;
    /// On 64-bit Linux, a `timespec` is the seconds and the nanoseconds.
    safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
}

/// Quits at once, as a careless app does: draining is the platform's job.
extern "C" fn quit(_: i32) {
    _exit(0)
}

extern "C" fn count_resume(_: i32) {
    RESUMES.fetch_add(1, SeqCst);
}

/// The processor time that this thread has used.
fn thread_time() -> Duration {
    let mut time = [0; 2];
    assert_eq!(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time), 0);
    Duration::new(time[0] as u64, time[1] as u32)
}

/// Returns whether the session was cached already.
fn cache(session: u64) -> bool {
    let Ok(mut sessions) = SESSIONS.lock() else { return false };
    let found = sessions.iter().position(|cached| *cached == session);
    if let Some(evicted) = found.or((sessions.len() == MAX_SESSIONS).then_some(0)) {
        sessions.remove(evicted);
    }
    sessions.push(session);
    found.is_some()
}

fn serve(mut stream: &TcpStream, identity: &str, run: &str, fail_every: Option<usize>) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::with_capacity(16 << 10, stream);
    loop {
        let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(request) = head.next() else { return Ok(()) };
        let length = head.filter_map(|header| number(&header, "content-length: ")).last();
        io::copy(&mut reader.by_ref().take(length.unwrap_or(0)), &mut io::sink())?;
        if let Some(bytes) = number(&request, "bytes=") {
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {bytes}\r\n\r\n")?;
            io::copy(&mut io::repeat(0).take(bytes), &mut BufWriter::with_capacity(256 << 10, stream))?;
            continue;
        }
        if fail_every.is_some_and(|every| (REQUESTS.fetch_add(1, SeqCst) + 1).is_multiple_of(every)) {
            stream.write_all(b"HTTP/1.1 500 Internal Server Error\r\ncontent-length: 0\r\n\r\n")?;
            continue;
        }
        PEAK.fetch_max(IN_FLIGHT.fetch_add(1, SeqCst) + 1, SeqCst);
        if let Some(micros) = number(&request, "compute=") {
            let end = thread_time() + Duration::from_micros(micros);
            while thread_time() < end {}
        }
        if let Some(ms) = number(&request, "sleep=") {
            thread::sleep(Duration::from_millis(ms));
        }
        let is_hit = number(&request, "session=").map(cache);
        if let Some(ms) = number(&request, "miss=").filter(|_| is_hit == Some(false)) {
            thread::sleep(Duration::from_millis(ms));
        }
        IN_FLIGHT.fetch_sub(1, SeqCst);
        let (start, count) = if request.contains("resumes=") { (run, &RESUMES) } else { (identity, &PEAK) };
        let body = match is_hit {
            Some(is_hit) => if is_hit { "hit" } else { "miss" }.into(),
            None => format!("{start} {}\n", count.load(SeqCst)),
        };
        stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    }
}

fn number(line: &str, after: &str) -> Option<u64> {
    line.split_once(after)?.1.split([' ', '&']).next()?.parse().ok()
}

fn main() -> Result<()> {
    // SAFETY: the handlers only call `_exit` and add to an atomic, which are async-signal-safe.
    unsafe { [signal(SIGTERM, quit), signal(SIGCONT, count_resume)] };
    if let [_, program, arguments @ ..] = &Vec::from_iter(env::args())[..] {
        return stopwatch::serve(program, arguments);
    }
    let var = |name, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    thread::sleep(Duration::from_millis(var("START_MS", "0").parse().map_err(io::Error::other)?));
    let listener = TcpListener::bind(format!("0.0.0.0:{}", var("PORT", "8080")))?;
    let listening = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let identity: &str = format!("{} {} {listening}", var("HOSTNAME", "-"), var("K_REVISION", "-")).leak();
    let run: &str = format!("{} {listening}", var("HOSTNAME", "-")).leak();
    let fail_every = var("FAIL_EVERY", "").parse().ok();
    for stream in listener.incoming().flatten() {
        thread::spawn(move || serve(&stream, identity, run, fail_every));
    }
    Ok(())
}
