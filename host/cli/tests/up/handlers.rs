//! `ebb new` and `ebb push`, as the author of a Wasm Service uses them.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::{self, Query, State},
    http::StatusCode,
    routing::{get, post, put},
};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::harness::{FAULTY, Home, assert_has, service};

/// Blobs and manifests, by digest or tag.
type Contents = Arc<Mutex<HashMap<String, Bytes>>>;

/// Has the one repository `app`.
struct Registry {
    host: String,
    contents: Contents,
    _runtime: Runtime,
}

impl Registry {
    fn start() -> Self {
        let read = async |State(contents): State<Contents>, extract::Path(name): extract::Path<String>| {
            contents.lock().expect("no panic").get(&name).cloned().ok_or(StatusCode::NOT_FOUND)
        };
        let put_blob = async |State(contents): State<Contents>, query: Query<HashMap<String, String>>, blob: Bytes| {
            assert_eq!(query["digest"], digest_of(&blob));
            contents.lock().expect("no panic").insert(digest_of(&blob), blob);
        };
        let put_manifest = async |State(contents): State<Contents>, tag: extract::Path<String>, manifest: Bytes| {
            contents.lock().expect("no panic").extend([(digest_of(&manifest), manifest.clone()), (tag.0, manifest)]);
        };
        let contents = Contents::default();
        let router = Router::new()
            .route("/v2/", get(async || ()))
            .route("/v2/app/", get(async || ()))
            .route("/v2/app/blobs/uploads/", post(async || (StatusCode::ACCEPTED, [("location", "/upload")])))
            .route("/upload", put(put_blob))
            .route("/v2/app/blobs/{digest}", get(read))
            .route("/v2/app/manifests/{name}", get(read).put(put_manifest))
            .with_state(contents.clone());
        let runtime = Runtime::new().expect("a runtime");
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port");
        let host = listener.local_addr().expect("an address").to_string();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { host, contents, _runtime: runtime }
    }

    fn json(&self, name: &Value) -> Value {
        serde_json::from_slice(&self.contents.lock().expect("no panic")[name.as_str().expect("a name")]).expect("JSON")
    }
}

fn digest_of(content: &[u8]) -> String {
    digest(&SHA256, content).as_ref().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

#[test]
fn the_rust_scaffold_builds_and_runs_from_its_file_and_from_a_registry() {
    let (home, registry) = (Home::new(), Registry::start());
    assert_has(&home.output(&["new", "greeter"]), "cargo build --release --target wasm32-wasip2");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("handlers");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target", "wasm32-wasip2"]).current_dir(home.path("greeter"));
    let built = cargo.env("CARGO_TARGET_DIR", &target).env_remove("RUSTFLAGS").output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    fs::copy(target.join("wasm32-wasip2/release/app.wasm"), home.path("greeter/app.wasm")).unwrap();
    let up = home.up(&[]);
    home.output(&["apply", "-f", "greeter/service.yaml"]);
    assert_eq!(up.http.post("greeter", "/"), (200, "Hello world!\n".into()));

    let tag = format!("{}/app:v1", registry.host);
    let pushed: Value = serde_json::from_str(&home.output(&["push", "greeter/app.wasm", &tag, "-o", "json"])).unwrap();
    assert_eq!(pushed["digest"], digest_of(&fs::read(home.path("greeter/app.wasm")).unwrap()));
    let manifest = registry.json(&pushed["manifest"]);
    assert_eq!(manifest, registry.json(&json!("v1")));
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let config = registry.json(&manifest["config"]["digest"]);
    assert_eq!(config["layerDigests"], json!([pushed["digest"]]));
    assert_eq!(config["component"]["exports"].as_array().unwrap().len(), 1);
    assert_has(&config["component"]["exports"].to_string(), "wasi:http/incoming-handler@0.2.");
    assert_has(&config["component"]["imports"].to_string(), "wasi:cli/environment@0.2.");

    let printed = home.output(&["push", "greeter/app.wasm", &tag]);
    let image = printed.split_once("- image: ").unwrap().1.trim();
    assert_eq!(image, format!("{tag}@{}", pushed["manifest"].as_str().unwrap()));
    home.apply(service("pulled", json!({"runtimeClassName": "wasm", "containers": [{"image": image}]})));
    assert_eq!(up.http.post("pulled", "/"), (200, "Hello World!\n".into()));
    assert_has(&home.error_output(&["plugin", "push", "greeter/app.wasm", &tag]), "push it with `ebb push`");
}

#[test]
fn push_refuses_what_is_no_handler_and_uploads_nothing() {
    let (home, registry) = (Home::new(), Registry::start());
    let plugin = fs::read(&*FAULTY).unwrap();
    let files: [(&[u8], &str); 5] = [
        (b"text", "no WebAssembly header"),
        (b"\0asm\x01\0\0\0", "core module"),
        (b"\0asm\x0d\0\x01\0", "wasi:http/incoming-handler"),
        (&plugin[..plugin.len() / 2], "not a valid component"),
        (&plugin, "push it with `ebb plugin push`"),
    ];
    let push = |file| home.error_output(&["push", file, &format!("{}/app:v1", registry.host)]);
    for (content, words) in files {
        fs::write(home.path("app.wasm"), content).unwrap();
        assert_has(&push("app.wasm"), words);
    }
    assert_has(&push("absent.wasm"), "cannot read absent.wasm");
    assert!(registry.contents.lock().unwrap().is_empty());
}

/// Building these takes half a minute, and compiling them longer. `make bench` does both.
#[test]
fn the_other_scaffolds_have_the_wit_packages_that_their_worlds_name() {
    let home = Home::new();
    for language in ["javascript", "python"] {
        home.output(&["new", language, "--lang", language]);
        let read = |path: &str| fs::read_to_string(home.path(&format!("{language}/wit/{path}"))).unwrap();
        let world = read("world.wit");
        assert_has(&world, "export wasi:http/incoming-handler@");
        for name in world.split_whitespace().filter_map(|word| word.strip_prefix("wasi:")) {
            let (package, version) = (name.split_once('/').unwrap().0, name.split_once('@').unwrap().1);
            assert_has(&read(&format!("deps/{package}.wit")), &format!("package wasi:{package}@{version}"));
        }
    }
    assert_has(&home.error_output(&["new", "python"]), "cannot create the folder python");
}
