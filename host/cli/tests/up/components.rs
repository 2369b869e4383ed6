//! The limits on a component, and components from files.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::harness::{GUEST, Home, assert_has, eventually, guest, service};

fn allowing(hosts: &str) -> Value {
    let mut app = guest("app");
    app["spec"]["template"]["metadata"] = json!({"annotations": {"ebb.dev/allowed-hosts": hosts}});
    app
}

/// Answers each request with its connection's number and kind of handshake. Returns the port and the certificate.
fn serve_https() -> (u16, String) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).expect("a certificate");
    let (chain, key) =
        (vec![identity.cert.der().clone()], identity.signing_key.serialize_der().try_into().expect("a key"));
    let config = ServerConfig::builder_with_provider(ebb_net::tls::provider());
    let config = config.with_safe_default_protocol_versions().expect("versions of TLS").with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).expect("a key that fits"));
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let port = listener.local_addr().expect("an address").port();
    thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let stream =
                StreamOwned::new(ServerConnection::new(config.clone()).expect("a session"), stream.expect("a client"));
            thread::spawn(move || {
                let mut stream = BufReader::new(stream);
                while stream.by_ref().lines().map_while(Result::ok).any(|line| line.is_empty()) {
                    let body = format!("{number:02} {:?}", stream.get_ref().conn.handshake_kind());
                    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                        .expect("a client");
                }
            });
        }
    });
    (port, identity.cert.pem())
}

#[test]
fn a_component_reuses_https_connections_and_opens_sockets_to_services() {
    let (home, (port, certificate)) = (Home::new(), serve_https());
    fs::write(home.path("ca.pem"), certificate).unwrap();
    let up = home.up_with(&[], &[("SSL_CERT_FILE", home.path("ca.pem").to_str().unwrap())]);
    let malformed = home.error_output(&["apply", "-f", home.save(allowing("tcp://app.default"))]);
    assert_has(&malformed, "must be tcp://HOST:PORT");
    home.apply(allowing(&format!("localhost:{port}, 127.0.0.1:{port}, tcp://app.default:80")));

    for _ in 0..10 {
        let (status, connection) = up.http.post("app", &format!("/fetch-tls/localhost:{port}/"));
        // A request can come just before the last one's connection is back in the pool.
        assert!(status == 200 && connection.as_str() < "03", "{status} {connection}");
    }
    assert_has(&up.http.post("app", &format!("/fetch-tls/127.0.0.1:{port}/")).1, "TlsProtocolError");

    let mut sibling = allowing(&format!("localhost:{port}"));
    sibling["metadata"]["name"] = "sibling".into();
    home.apply(sibling);
    // It takes over neither the other's connection nor its session.
    let (_, connection) = up.http.post("sibling", &format!("/fetch-tls/localhost:{port}/"));
    assert!(connection.ends_with("Some(Full)") && !connection.starts_with("00"), "{connection}");

    let request = "GET /env/K_REVISION HTTP/1.0\r\nhost: app.default\r\n\r\n";
    assert_has(&up.http.try_post("app", "/send/app.default:80", request).unwrap().1, "app-00001");
}

#[test]
fn a_component_that_does_not_fit_is_told_what_is_missing() {
    let home = Home::new();
    let _up = home.up(&[]);
    let (mut bytes, name) = (fs::read(&*GUEST).unwrap(), b"wasi:cli/environment@");
    let import = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[import..][..4].copy_from_slice(b"acme");
    fs::write(home.path("app.wasm"), bytes).unwrap();
    let app = service("app", json!({"runtimeClassName": "wasm", "containers": [{"image": "./app.wasm"}]}));
    let error = home.error_output(&["apply", "-f", home.save(app)]);
    assert_has(&error, "the component imports what ebb does not provide: acme:cli/environment@0.2");
}

#[test]
fn a_component_reaches_only_allowed_hosts() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(allowing("app.default"));
    assert_eq!(up.http.post("app", "/fetch/app.default/env/K_SERVICE"), (200, "app".into()));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    assert_has(&up.http.post("app", &format!("/fetch/{address}/")).1, "HttpRequestDenied");
    assert_eq!(up.http.post("app", &format!("/connect/{address}")).0, 409);
    listener.set_nonblocking(true).unwrap();
    listener.accept().unwrap_err();
    assert_has(&home.output(&["logs", "app"]), "add it to the template's annotation ebb.dev/allowed-hosts");
    assert_eq!(up.http.post("app", "/env/HOME").0, 409);
}

#[test]
fn guests_that_spin_stall_nothing_and_end_at_their_timeout() {
    let home = Home::new();
    let up = home.up(&[]);
    let mut brief = guest("brief");
    brief["spec"]["template"]["spec"]["timeoutSeconds"] = 1.into();
    home.apply(format!("{}\n---\n{brief}", guest("app")));
    let http = up.http;
    assert_eq!(http.post("brief", "/spin").0, 504);

    // More than there are threads. They end with the process.
    let count = 2 * thread::available_parallelism().unwrap().get();
    let spinners: Vec<_> = (0..count).map(|_| thread::spawn(move || http.try_post("app", "/spin", ""))).collect();
    eventually("all spin", || (home.output(&["logs", "app"]).matches("began /spin").count() == count).then_some(()));
    let body = "x".repeat(1 << 20);
    assert_eq!(http.try_post("app", "/echo", &body).unwrap(), (200, body));
    assert!(spinners.iter().all(|spinner| !spinner.is_finished()));
}

#[test]
fn a_failure_costs_one_request_and_requests_wait_for_memory() {
    let home = Home::new();
    let up = home.up(&[]);
    let mut app = guest("app");
    app["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "4Mi"}});
    home.apply(app);
    let http = up.http;
    assert_eq!(http.post("app", "/crash").0, 500);
    assert_has(&home.output(&["logs", "app"]), "asked to crash");
    assert_has(&http.post("app", "/allocate/8").1, "the instance's limit is 4 MiB; raise resources.limits.memory");
    let clients: Vec<_> = (0..12).map(|_| thread::spawn(move || http.post("app", "/sleep/100"))).collect();
    clients.into_iter().for_each(|client| assert_eq!(client.join().unwrap(), (200, "done".into())));
}

#[test]
fn a_revision_outlives_its_file_and_a_new_build_is_a_new_revision() {
    let home = Home::new();
    let app = service("app", json!({"runtimeClassName": "wasm", "containers": [{"image": "./my app.wasm"}]}));
    let up = home.up(&[]);
    assert_has(&home.error_output(&["apply", "-f", home.save(&app)]), "cannot read the component ./my app.wasm");
    fs::write(home.path("my app.wasm"), "text").unwrap();
    assert_has(&home.error_output(&["apply", "-f", home.save(&app)]), "it has no WebAssembly header");

    fs::copy(&*GUEST, home.path("my app.wasm")).unwrap();
    home.apply(&app);
    fs::remove_file(home.path("my app.wasm")).unwrap();
    drop(up);
    assert_eq!(home.up(&[]).http.post("app", "/env/K_REVISION"), (200, "app-00002".into()));
}

#[test]
fn damaged_code_is_compiled_again_and_a_damaged_copy_is_made_again() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(guest("app"));
    drop(up);
    let damages: [fn(&mut Vec<u8>); 2] = [
        |bytes| (2000..bytes.len()).step_by(1000).for_each(|index| bytes[index] ^= 4),
        |bytes| bytes.truncate(bytes.len() / 2),
    ];
    for damage in damages {
        let folders = ["cache", "compiled-components", "components"];
        let files = folders.iter().flat_map(|name| fs::read_dir(home.data_dir().join(name)).unwrap());
        let intact =
            Vec::from_iter(files.map(|file| file.unwrap().path()).map(|file| (fs::read(&file).unwrap(), file)));
        assert_eq!(intact.len(), 4, "the code of kpa, the code of the component and its index, and the component");
        for (mut bytes, file) in intact.clone() {
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
        }
        let up = home.up(&[]);
        assert_eq!(up.http.post("app", "/env/K_SERVICE"), (200, "app".into()));
        // A request does not wait for kpa, which may still be compiling.
        for (bytes, file) in &intact {
            eventually(&format!("{file:?} is repaired"), || fs::read(file).ok().filter(|found| found == bytes));
        }
    }
}

#[test]
fn a_volume_follows_its_config_map_and_no_item_leads_out_of_it() {
    let home = Home::new();
    let up = home.up(&[]);
    let map = |text| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"a": text}});
    let volumes = |path| json!([{"name": "m", "configMap": {"name": "m", "items": [{"key": "a", "path": path}]}}]);
    let with_item = |name, path| {
        let mut app = guest(name);
        app["spec"]["template"]["spec"]["volumes"] = volumes(path);
        app["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "m", "mountPath": "/m"}]);
        app
    };
    home.apply(format!("{}\n---\n{}", map("first"), with_item("app", "inner/a")));
    assert_eq!(up.http.post("app", "/read/m/inner/a"), (200, "first".into()));
    home.apply(map("second"));
    eventually("the file has changed", || (up.http.post("app", "/read/m/inner/a").1 == "second").then_some(()));

    let escaping = home.save(with_item("escaping", "../../../../escaped"));
    assert_has(&home.error_output(&["apply", "-f", escaping]), "the path \"../../../../escaped\" leaves its volume");
    assert!(!home.data_dir().join("escaped").exists());
}
