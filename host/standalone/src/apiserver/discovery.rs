//! The documents from which clients learn what is served.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::apiserver::{
    kinds::{Kind, PODS},
    store::Store,
};

pub fn document(store: &Store, path: &str) -> Option<Value> {
    if path.matches('/').count() > 2 {
        return None;
    }
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for kind in store.kinds().filter(|kind| !kind.group.is_empty()) {
        groups.entry(kind.group.as_str()).or_default().extend(kind.versions());
    }
    match path {
        // The version of Kubernetes whose behaviour this server follows.
        "version" => Some(json!({
            "major": "1",
            "minor": "34",
            "gitVersion": concat!("v1.34.0+ebb.", env!("CARGO_PKG_VERSION")),
            "gitCommit": "",
            "gitTreeState": "",
            "buildDate": "",
            "goVersion": "",
            "compiler": "rustc",
            "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
        })),
        "api" => Some(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})),
        "apis" => {
            let groups = Value::from_iter(groups.iter().map(|(name, versions)| group(name, versions)));
            Some(json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups}))
        }
        _ => {
            if let Some((name, versions)) = path.strip_prefix("apis/").and_then(|name| groups.get_key_value(name)) {
                return Some(group(name, versions));
            }
            let served: Vec<_> = store.kinds().filter(|kind| kind.version_at(path).is_some()).collect();
            let version = served.first().and_then(|kind| Some(kind.api_version_of(kind.version_at(path)?)))?;
            let resources = Value::from_iter(served.into_iter().flat_map(resources));
            Some(
                json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources}),
            )
        }
    }
}

/// Lists the versions as Kubernetes does, with the preferred one first: `v1`, `v1beta1`, `v1alpha1`.
fn group(name: &str, versions: &BTreeSet<&str>) -> Value {
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|version| version.contains("alpha"));
    let versions =
        versions.iter().map(|version| json!({"groupVersion": format!("{name}/{version}"), "version": version}));
    let versions = Value::from_iter(versions);
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": versions, "preferredVersion": versions[0]})
}

fn resources(kind: &Kind) -> Vec<Value> {
    let resource = |suffix: &str, verbs: &[&str]| {
        let name = format!("{}{suffix}", kind.plural);
        json!({"name": name, "singularName": "", "kind": kind.name, "namespaced": kind.is_namespaced, "verbs": verbs})
    };
    let verbs = ["get", "list", "watch", "delete", "deletecollection", "create", "patch", "update"];
    let mut main = resource("", if kind.is_persistent { &verbs } else { &verbs[..5] });
    main["singularName"] = kind.name.to_lowercase().into();
    main["shortNames"] = json!(kind.short_names);
    main["categories"] = json!(kind.categories);
    let status = kind.has_status.then(|| resource("/status", &["get", "patch", "update"]));
    let log = kind.is_core(PODS).then(|| resource("/log", &["get"]));
    [Some(main), status, log].into_iter().flatten().collect()
}
