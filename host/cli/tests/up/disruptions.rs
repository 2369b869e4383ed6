//! Crashes, signals, a full disk, and starts that cannot work.

mod full_disk;

use std::{collections::BTreeSet, fs, net::TcpListener, process::Command, thread};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Api, ResourceExt, api::ObjectMeta};

use crate::harness::{HELLO, Home, assert_has, eventually, guest};

fn map(name: &str, bytes: usize) -> ConfigMap {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    ConfigMap { metadata, data: Some([("a".into(), "x".repeat(bytes))].into()), ..ConfigMap::default() }
}

async fn maps(home: &Home) -> Api<ConfigMap> {
    Api::default_namespaced(home.client().await)
}

async fn names(home: &Home) -> BTreeSet<String> {
    maps(home).await.list(&Default::default()).await.expect("a list").iter().map(ResourceExt::name_any).collect()
}

#[tokio::test]
async fn every_acknowledged_write_survives_a_kill_and_services_come_back() {
    let (home, mut acknowledged) = (Home::new(), BTreeSet::new());
    let mut up = home.up(&["-f", HELLO]);
    // The first kill comes while the Service is being set up.
    for (round, count) in [1, 30, 7, 55].into_iter().enumerate() {
        let api = maps(&home).await;
        let create = async |number| api.create(&Default::default(), &map(&format!("m{round}-{number}"), 5000)).await;
        let mut writes = stream::iter(0..).map(create).buffer_unordered(8);
        for _ in 0..count {
            acknowledged.insert(writes.next().await.unwrap().unwrap().name_any());
        }
        if round == 0 {
            up.until_line("default/hello");
        }
        drop(up);
        up = home.up(&[]);
        assert!(names(&home).await.is_superset(&acknowledged), "round {round}");
    }
    up.until_line(&format!("ready at http://hello.default.localhost:{}", up.http.0));
    assert_eq!(up.http.post("hello", "/").0, 200);
}

#[test]
fn an_interrupt_lets_requests_finish() {
    let home = Home::new();
    let up = home.up(&[]);
    home.apply(guest("app"));
    let http = up.http;
    let client = thread::spawn(move || http.post("app", "/sleep/3000"));
    eventually("the request has begun", || home.output(&["logs", "app"]).contains("began").then_some(()));
    up.interrupt();
    assert_eq!(client.join().unwrap(), (200, "done".into()));
    assert!(up.wait().success());
}

#[test]
fn a_start_that_cannot_work_says_why_in_one_line() {
    let (home, taken) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    let _up = home.up(&[]);
    fs::create_dir(home.path("spoiled")).unwrap();
    fs::write(home.path("spoiled/store.redb"), [7; 9000]).unwrap();
    fs::create_dir_all(home.path("project/run")).unwrap();
    for (flags, words) in [
        (&["--data-dir", "project"][..], "has \"run\", which ebb would replace"),
        (&["--port", "0"], "another `ebb up` is using"),
        (&["--data-dir", "other", "--port", &port], "is taken; stop what listens there, or choose another --port"),
        (&["--data-dir", "spoiled"], "cannot read the store"),
        (&["-f", home.save("a: b\n c: d\n")], "ebb: app.yaml:2: "),
    ] {
        let error = home.error_output(&[&["up"], flags].concat());
        assert_has(&error, words);
        assert_eq!(error.lines().count(), 1, "{error}");
    }
    assert_eq!(fs::read(home.path("spoiled/store.redb")).unwrap(), [7; 9000]);
    home.output(&["status"]);
}

#[tokio::test]
async fn what_the_api_lacks_is_refused_in_words() {
    let home = Home::new();
    let _up = home.up(&[]);
    let (client, pod) = (home.client().await, Pod::default());
    let error = Api::default_namespaced(client.clone()).create(&Default::default(), &pod).await.unwrap_err();
    assert_has(&error.to_string(), "does not support writing pods; it runs only Knative Services");
    let error = Api::<Pod>::default_namespaced(client).get_subresource("exec", "any").await.unwrap_err();
    assert_has(&error.to_string(), "does not support pods/exec");
}

/// The file holds `examples/hello.yaml` and the Secret `login`, as the first release stores them. It never changes.
#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let home = Home::new();
    fs::create_dir_all(home.data_dir()).unwrap();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/up/format-1.tar.gz");
    assert!(Command::new("tar").args(["-xzf", archive]).current_dir(home.data_dir()).status().unwrap().success());
    let up = home.up(&[]);
    assert_eq!(up.http.post("hello", "/"), (200, "Hello world!\n".into()));
    let secret = Api::<Secret>::default_namespaced(home.client().await).get("login").await.unwrap();
    assert_eq!(secret.data.unwrap()["password"].0, b"kept");
}
