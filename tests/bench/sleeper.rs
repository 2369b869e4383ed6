//! The app that the benchmark deploys. It has no dependencies, so that it costs little beside what is measured.
//!
//! `GET /?sleep=MS` waits, then answers `POD REVISION LISTENING PEAK`: the last two are when it began to listen, in
//! milliseconds since the epoch, and the most requests that it has had in flight.

use std::io::{BufRead, BufReader, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, thread};

static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
const SIGTERM: i32 = 15;

unsafe extern "C" {
    fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    safe fn _exit(status: i32) -> !;
}

/// Quits at once, as a careless app does: draining is the platform's job.
extern "C" fn quit(_: i32) {
    _exit(0)
}

fn serve(mut stream: &TcpStream, identity: &str) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        lines.by_ref().take_while(|header| !header.is_empty()).for_each(drop);
        PEAK.fetch_max(IN_FLIGHT.fetch_add(1, SeqCst) + 1, SeqCst);
        let sleep = request.split_once("sleep=").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        if let Some(ms) = sleep {
            thread::sleep(Duration::from_millis(ms));
        }
        IN_FLIGHT.fetch_sub(1, SeqCst);
        let body = format!("{identity} {}\n", PEAK.load(SeqCst));
        stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    // SAFETY: the handler calls only `_exit`, which is async-signal-safe.
    unsafe { signal(SIGTERM, quit) };
    let var = |name, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
    let listener = TcpListener::bind(format!("0.0.0.0:{}", var("PORT", "8080")))?;
    let listening = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let identity: &str = format!("{} {} {listening}", var("HOSTNAME", "-"), var("K_REVISION", "-")).leak();
    for stream in listener.incoming().flatten() {
        thread::spawn(move || serve(&stream, identity));
    }
    Ok(())
}
