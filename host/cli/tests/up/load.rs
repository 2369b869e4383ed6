//! Bursts of requests, few descriptors, and responses that a component cannot finish.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use crate::harness::{Home, HttpClient, TIMEOUT, assert_has, guest};

fn open(http: HttpClient, path: &str, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", http.0)).expect("a connection");
    stream.set_read_timeout(Some(TIMEOUT)).expect("a timeout");
    write!(stream, "GET {path} HTTP/1.1\r\nhost: app.default.localhost\r\n{headers}\r\n").expect("a request");
    stream
}

/// The clients keep their connections open to the end.
fn assert_all_answered(http: HttpClient, path: &str, clients: usize) {
    rlimit::increase_nofile_limit(4096).expect("descriptors for the clients");
    let mut streams = Vec::from_iter((0..clients).map(|_| open(http, path, "")));
    for stream in &mut streams {
        let mut status = [0; 12];
        stream.read_exact(&mut status).expect("an answer");
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 200");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn with_few_descriptors_all_clients_are_served_in_turn_and_the_limit_is_named() {
    let home = Home::new().with_wrapper(&["prlimit", "--nofile=1024:1024"]);
    let mut command = home.command(&["up", "--port", "0"]);
    command.stderr(std::fs::File::create(home.path("log")).unwrap());
    let up = crate::harness::Up::start(command);
    let mut app = guest("app");
    app["spec"]["template"]["metadata"] =
        serde_json::json!({"annotations": {"ebb.dev/allowed-hosts": "inner.default"}});
    home.apply(guest("inner"));
    home.apply(app);
    assert_all_answered(up.http, "/fetch/inner.default/sleep/50", 800);
    let log = std::fs::read_to_string(home.path("log")).unwrap();
    assert_has(&log, "the limit of 1024 open files");
    assert!(!log.contains("Too many open files"), "{log}");
}

/// `ss` gives the length of a listener's backlog as its send queue.
#[test]
#[cfg(target_os = "linux")]
fn every_listener_has_room_for_a_burst() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(guest("app"));
    assert_all_answered(up.http, "/sleep/50", 1000);
    let listed = std::process::Command::new("ss").arg("-Hltnp").output().expect("ss, of iproute2").stdout;
    let (listed, own) = (String::from_utf8(listed).unwrap(), format!("pid={},", up.id()));
    let lines = listed.lines().filter(|line| line.contains(&own));
    let backlogs = Vec::from_iter(lines.map(|line| line.split_whitespace().nth(2).unwrap().parse::<u32>().unwrap()));
    assert!(backlogs.len() >= 5 && backlogs.iter().all(|backlog| *backlog >= 1000), "{backlogs:?}");
}

#[test]
fn a_component_takes_large_heads_and_its_cut_body_does_not_look_whole() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(guest("app"));
    let answer = |path: &str, headers: &str| {
        let mut answer = Vec::new();
        // A reset is as good as a missing last chunk.
        let _ = open(up.http, path, &format!("connection: close\r\n{headers}")).read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    };
    let large = format!("x-large: {}\r\n{}", "a".repeat(900_000), "x-small: b\r\n".repeat(1500));
    assert_has(&answer("/header/x-small", &large), &"b".repeat(1500));

    assert!(answer("/begin/sleep/1", "").ends_with("done\r\n0\r\n\r\n"));
    let assert_is_cut = |path| {
        let answer = answer(path, "");
        // A trap may also take the chunk that was written just before it.
        let lacks_last_chunk = answer.ends_with("begun\r\n") || answer.ends_with("chunked\r\n\r\n");
        assert!(lacks_last_chunk || answer.starts_with("HTTP/1.1 502"), "{path}: {answer}");
    };
    assert_is_cut("/begin/crash");

    // Only now, because on a busy machine the large head could take longer than this.
    let mut app = guest("app");
    app["spec"]["template"]["spec"]["timeoutSeconds"] = 5.into();
    home.apply(app);
    assert_is_cut("/begin/sleep/60000");
}
