//! How registries are reached.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    thread,
};

use serde_json::json;

use crate::harness::{Home, assert_has, service};

#[test]
fn lookup_goes_through_the_proxy_and_says_so() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let proxy = thread::spawn(move || BufReader::new(listener.accept().unwrap().0).lines().next().unwrap().unwrap());
    let home = Home::new();
    let _up = home.up_with(&[], &[("HTTPS_PROXY", &format!("http://user:hunter2@{address}"))]);

    let app = service("app", json!({"runtimeClassName": "wasm", "containers": [{"image": "registry.test/app"}]}));
    let error = home.error_output(&["apply", "-f", home.save(app)]);
    assert_has(&error, &format!("asked registry.test through the proxy http://{address}"));
    assert!(!error.contains("hunter2"), "{error}");
    assert_eq!(proxy.join().unwrap(), "CONNECT registry.test:443 HTTP/1.1");
}
