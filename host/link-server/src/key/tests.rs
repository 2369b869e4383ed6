//! What becomes of the two Secrets, by what was stored and what happens to them.

use std::time::Duration;

use ebb_api::SYSTEM_NAMESPACE;
use ebb_testing::{FakeApi, settle};
use serde_json::json;

use super::*;

async fn start(api: &FakeApi) -> (LinkKey, Tasks) {
    let (key, mut tasks) = (LinkKey::default(), Tasks::default());
    key.start(&api.client(), &mut tasks).await;
    settle().await;
    (key, tasks)
}

fn put(api: &FakeApi, name: &str, entry: &str, text: &str) {
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": name});
    let data = json!({entry: k8s_openapi::ByteString(text.into())});
    api.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
}

#[track_caller]
fn assert_stored(api: &FakeApi, key: &Secret) {
    let text = |name, entry| secret_text(&serde_json::from_value(api.get("Secret", name)).unwrap(), entry).unwrap();
    assert_eq!([text(SECRET_NAME, SECRET_ENTRY), text(XDS_SECRET, XDS_ENTRY)], [key.0.clone(), key.xds_token()]);
}

#[tokio::test(start_paused = true)]
async fn only_what_is_missing_or_wrong_is_written() {
    let token = Secret("stored".into()).xds_token();
    for (key, token, writes) in [
        (None, None, &["create Secret ebb-link", "create Secret ebb-xds"][..]),
        (Some(""), Some("old"), &["patch Secret ebb-link", "patch Secret ebb-xds"]),
        (Some("stored"), None, &["create Secret ebb-xds"]),
        (Some("stored"), Some("old"), &["patch Secret ebb-xds"]),
        (Some("stored"), Some(&*token), &[]),
    ] {
        let api = FakeApi::new();
        key.inspect(|key| put(&api, SECRET_NAME, SECRET_ENTRY, key));
        token.inspect(|token| put(&api, XDS_SECRET, XDS_ENTRY, token));
        let (link_key, _tasks) = start(&api).await;
        assert_eq!(api.take_summary(), writes, "{key:?} and {token:?}");
        assert_stored(&api, &link_key.get().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_key_is_restored_once_the_api_allows_it() {
    let api = FakeApi::new();
    let (key, _tasks) = start(&api).await;
    let before = key.get().unwrap();
    api.refuse("create Secret", 500, "etcd is down");
    api.remove("Secret", SECRET_NAME);
    settle().await;
    assert!(api.get("Secret", SECRET_NAME).is_null());
    api.stop_refusing();
    tokio::time::advance(Duration::from_secs(1)).await;
    settle().await;
    assert_stored(&api, &before);
}

#[tokio::test(start_paused = true)]
async fn a_replaced_key_is_used_and_renews_the_token() {
    let api = FakeApi::new();
    let (key, _tasks) = start(&api).await;
    put(&api, SECRET_NAME, SECRET_ENTRY, "rotated");
    settle().await;
    assert_eq!(key.get().unwrap().0, "rotated");
    assert_stored(&api, &Secret("rotated".into()));
}
