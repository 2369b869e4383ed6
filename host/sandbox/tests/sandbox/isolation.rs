//! A plugin reaches nothing outside its call.

use std::{
    env, fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
};

use crate::components::{NOW_MS, faulty};

fn attempt(misbehaviour: &str, subject: &str) -> String {
    faulty(&[("misbehave", misbehaviour), ("subject", subject)]).expect("no failure").expect("no refusal").reason
}

#[test]
fn files_are_denied() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "the host's").unwrap();
    for misbehaviour in ["read-file", "write-file"] {
        assert_eq!(attempt(misbehaviour, file.path().to_str().unwrap()), "denied");
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), "the host's");
}

#[test]
fn the_environment_and_input_are_empty() {
    assert!(env::var_os("PATH").is_some());
    assert_eq!(attempt("read-variable", "PATH"), "denied");
    assert_eq!(attempt("read-input", ""), "denied");
}

#[test]
fn tcp_is_denied() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(attempt("connect", &listener.local_addr().unwrap().to_string()), "denied");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn udp_is_denied() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    assert_eq!(attempt("send", &socket.local_addr().unwrap().to_string()), "denied");
    assert_eq!(socket.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_clock_is_the_observations() {
    assert_eq!(attempt("nap", ""), format!("woke at {}", NOW_MS + 1));
}

/// Wasmtime's own WASI would panic in each of these, as it blocks on the runtime from inside it.
#[test]
fn wasi_leaves_the_callers_runtime_alone() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        assert!(faulty(&[("misbehave", "trap")]).unwrap_err().to_string().contains("trap by request"));
        assert!(attempt("nap", "").starts_with("woke at "));
        assert_eq!(attempt("read-input", ""), "denied");
        assert_eq!(attempt("send", &socket.local_addr().unwrap().to_string()), "denied");
        assert_eq!(attempt("connect", &listener.local_addr().unwrap().to_string()), "denied");
    });
}
