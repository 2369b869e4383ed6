//! What becomes of the Secrets, by what happens to them and as time passes.

use std::{cell::Cell, collections::BTreeMap};

use ebb_testing::{FakeApi, settle};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

use super::{stored_root::OVERLAP, *};

thread_local!(static NOW: Cell<Timestamp> = Cell::new(Timestamp::now()));

const ISSUED_AGAIN: [&str; 3] =
    ["patch Secret ebb-gateway-tls", "patch Secret ebb-metrics-tls", "patch Secret ebb-proxy-tls"];

async fn start(api: &FakeApi) -> (Certificates, Tasks) {
    let (certificates, mut tasks) = (Certificates::default(), Tasks::default());
    certificates.start(&api.client(), &mut tasks, || NOW.get()).await;
    settle().await;
    (certificates, tasks)
}

/// The writes that follow once this much time has passed.
async fn writes_after(api: &FakeApi, time: Duration) -> Vec<String> {
    NOW.set(NOW.get() + time);
    settle().await;
    tokio::time::advance(CHECK_INTERVAL).await;
    settle().await;
    let mut writes = api.take_summary();
    writes.sort();
    writes
}

fn data(api: &FakeApi, name: &str) -> BTreeMap<String, ByteString> {
    serde_json::from_value::<Secret>(api.get("Secret", name)).unwrap().data.unwrap()
}

fn edit(api: &FakeApi, name: &str, entry: &str, text: &str) {
    let mut secret = api.get("Secret", name);
    secret["data"][entry] = json!(ByteString(text.into()));
    api.put(secret);
}

#[tokio::test(start_paused = true)]
async fn certificates_are_issued_once_and_renewed_long_before_they_end() {
    let api = FakeApi::new();
    let (first, _tasks) = start(&api).await;
    assert_eq!(api.take_summary().len(), 4);
    let (second, _tasks) = start(&api).await;
    assert!(first.authority() == second.authority(), "replicas share the root");
    assert_eq!(writes_after(&api, RENEWAL_AGE / 2).await, [""; 0]);

    let before = data(&api, PROXY_SECRET);
    let mut writes = writes_after(&api, RENEWAL_AGE).await;
    writes.dedup();
    assert_eq!(writes, ISSUED_AGAIN);
    let after = data(&api, PROXY_SECRET);
    assert!(before["tls.key"] != after["tls.key"] && before["ca.crt"] == after["ca.crt"]);
}

#[tokio::test(start_paused = true)]
async fn damaged_secrets_are_repaired_and_the_root_stays() {
    let api = FakeApi::new();
    let (_certificates, _tasks) = start(&api).await;
    let root = data(&api, ROOT_SECRET);
    api.take_summary();
    let other_key = Authority::generate(NOW.get().into()).unwrap().key;
    for name in [ROOT_SECRET, PROXY_SECRET] {
        for (entry, text) in [("tls.crt", ""), ("tls.key", "nonsense"), ("tls.key", &other_key), (RENEW_AT, "soon")] {
            edit(&api, name, entry, text);
            assert_eq!(writes_after(&api, Duration::ZERO).await, [format!("patch Secret {name}")], "{entry}");
        }
    }
    api.refuse("create Secret", 500, "etcd is down");
    api.remove("Secret", ROOT_SECRET);
    settle().await;
    assert!(api.get("Secret", ROOT_SECRET).is_null());
    api.stop_refusing();
    writes_after(&api, Duration::ZERO).await;
    assert_eq!(data(&api, ROOT_SECRET), root);
}

#[tokio::test(start_paused = true)]
async fn previous_root_is_trusted_for_a_while_after_a_change() {
    let api = FakeApi::new();
    let (certificates, _tasks) = start(&api).await;
    let old = certificates.authority().unwrap();
    api.take_summary();
    edit(&api, ROOT_SECRET, RENEW_AT, "2020-01-01T00:00:00Z");
    assert_eq!(writes_after(&api, Duration::ZERO).await[1..], ISSUED_AGAIN);
    let new = certificates.authority().unwrap();
    assert_ne!(new.root, old.root);
    assert_eq!(data(&api, PROXY_SECRET)["ca.crt"].0, [&*new.root, &old.root].concat().as_bytes());

    writes_after(&api, OVERLAP).await;
    assert_eq!(data(&api, PROXY_SECRET)["ca.crt"].0, new.root.as_bytes());
    assert_eq!(certificates.authority().unwrap().id(), new.id());
}
