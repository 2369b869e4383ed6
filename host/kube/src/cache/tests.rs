use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

fn map(name: &str, uid: &str, version: u32, data: Value) -> DeserializeGuard<ConfigMap> {
    let metadata = json!({"namespace": "n", "name": name, "uid": uid, "resourceVersion": version.to_string()});
    serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
}

fn version(cache: &Cache<ConfigMap>, name: &str) -> Option<String> {
    cache.get(&Key::new("n", name))?.resource_version()
}

#[test]
fn neither_a_late_event_nor_a_late_answer_turns_time_back() {
    let cache = Cache::default();
    cache.insert(map("a", "1", 10, json!({})).0.unwrap());
    cache.on_event(Event::Apply(map("a", "1", 9, json!({}))));
    assert_eq!(version(&cache, "a").unwrap(), "10");

    cache.on_event(Event::Delete(map("a", "1", 12, json!({}))));
    cache.insert(map("a", "1", 11, json!({})).0.unwrap());
    assert_eq!(version(&cache, "a"), None);

    cache.insert(map("a", "2", 20, json!({})).0.unwrap());
    cache.on_event(Event::Delete(map("a", "1", 12, json!({}))));
    assert_eq!(version(&cache, "a").unwrap(), "20");
}

#[test]
fn new_list_drops_what_it_lacks_and_keeps_the_last_readable_version() {
    let cache = Cache::<ConfigMap>::default();
    let removed = Arc::new(Mutex::new(Vec::new()));
    let log = removed.clone();
    cache.subscribe(move |old, new| log.lock().extend(old.filter(|_| new.is_none()).map(ResourceExt::name_any)));
    for name in ["gone", "spoiled", "restored"] {
        cache.on_event(Event::Apply(map(name, name, 5, json!({}))));
    }

    cache.on_event(Event::Init);
    cache.on_event(Event::InitApply(map("spoiled", "spoiled", 6, json!("not a map"))));
    // After the API server is restored from a backup, versions are lower than before.
    cache.on_event(Event::InitApply(map("restored", "restored", 2, json!({}))));
    cache.on_event(Event::InitDone);
    assert_eq!(*removed.lock(), ["gone"]);
    assert_eq!(version(&cache, "spoiled").unwrap(), "5");
    assert_eq!(version(&cache, "restored").unwrap(), "2");
}

#[test]
fn new_list_undoes_no_write_that_is_made_while_it_runs() {
    let cache = Cache::default();
    let write = |name, uid, version| cache.insert(map(name, uid, version, json!({})).0.unwrap());
    write("updated", "1", 5);
    write("recreated", "2", 6);
    write("overtaken", "3", 7);

    cache.on_event(Event::Init);
    write("updated", "1", 21);
    write("recreated", "4", 22);
    write("created", "5", 23);
    write("overtaken", "3", 11);
    cache.on_event(Event::InitApply(map("updated", "1", 5, json!({}))));
    cache.on_event(Event::InitApply(map("overtaken", "3", 12, json!({}))));
    cache.on_event(Event::InitDone);
    let versions = ["updated", "recreated", "created", "overtaken"].map(|name| version(&cache, name));
    assert_eq!(versions.each_ref().map(Option::as_deref), ["21", "22", "23", "12"].map(Some));
}

#[test]
fn late_answer_brings_back_nothing_that_a_list_has_found_deleted() {
    let cache = Cache::default();
    let answer = |name, version| cache.insert(map(name, name, version, json!({})).0.unwrap());
    answer("after", 5);
    cache.on_event(Event::Init);
    answer("during", 6);
    cache.on_event(Event::InitApply(map("other", "other", 10, json!({}))));
    cache.on_event(Event::InitDone);
    answer("after", 7);
    assert_eq!([version(&cache, "during"), version(&cache, "after")], [None, None]);
}

#[test]
fn index_follows_changes() {
    let cache = Cache::<ConfigMap>::indexed(|map| map.data.iter().flatten().map(|(to, _)| Key::new("n", to)).collect());
    let related = |name| cache.by_index(&Key::new("n", name)).len();
    cache.on_event(Event::Apply(map("a", "1", 1, json!({"x": "", "y": ""}))));
    cache.on_event(Event::Apply(map("b", "2", 2, json!({"y": ""}))));
    assert_eq!([related("x"), related("y")], [1, 2]);
    cache.on_event(Event::Apply(map("a", "1", 3, json!({"y": ""}))));
    cache.on_event(Event::Delete(map("b", "2", 4, json!({}))));
    assert_eq!([related("x"), related("y")], [0, 1]);
}

#[test]
fn versions_that_are_not_numbers_are_taken_in_order_of_arrival() {
    let cache = Cache::default();
    for opaque in ["b", "a"] {
        let mut object = map("a", "1", 0, json!({})).0.unwrap();
        object.metadata.resource_version = Some(opaque.into());
        cache.update(Event::Apply(object));
        assert_eq!(version(&cache, "a").unwrap(), opaque);
    }
}
