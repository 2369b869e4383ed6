//! Times an app's own start, from inside a container of its image.
//!
//! For each request on port 8090, it starts the command, asks port 8080 until that answers, and ends the command. Its
//! answer is the microseconds from before the exec until the app's first answer.

use std::io::{BufRead, BufReader, Error, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

/// Nothing tells when a port opens. The time is too long by half of this on average.
const RETRY: Duration = Duration::from_micros(200);
const REQUEST: &[u8] = b"POST /?resumes=1 HTTP/1.1\r\nhost: app\r\ncontent-length: 0\r\n\r\n";

pub fn serve(program: &str, arguments: &[String]) -> Result<()> {
    for mut stream in TcpListener::bind("0.0.0.0:8090")?.incoming().flatten() {
        if BufReader::new(&stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
            let body = time(Command::new(program).args(arguments))?.as_micros().to_string();
            stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        }
    }
    Ok(())
}

fn time(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    let mut app = command.spawn()?;
    let mut stream = loop {
        match (TcpStream::connect(("127.0.0.1", 8080)), app.try_wait()?) {
            (Ok(stream), _) => break stream,
            (Err(_), Some(status)) => return Err(Error::other(format!("the app has ended: {status}"))),
            (Err(_), None) => thread::sleep(RETRY),
        }
    };
    let mut status = [0; 12];
    stream.write_all(REQUEST)?;
    stream.read_exact(&mut status)?;
    let elapsed = start.elapsed();
    app.kill().and_then(|()| app.wait())?;
    if &status == b"HTTP/1.1 200" { Ok(elapsed) } else { Err(Error::other("the app has refused the request")) }
}
