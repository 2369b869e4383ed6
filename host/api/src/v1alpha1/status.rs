//! A v1alpha1 status has every field of v1, and repeats some of them under the names that older clients read.

use serde_json::Value;

use super::{
    fields::{Fields, put, take},
    traffic::{NAME, TAG, targets},
};

pub fn to_v1(object: &mut Value) {
    let Some(Value::Object(status)) = object.get_mut("status") else { return };
    status.remove("domainInternal");
    status.remove("imageDigest");
    host_to_url(status, "domain");
    if let Some(Value::Object(address)) = status.get_mut("address") {
        host_to_url(address, "hostname");
    }
    for target in targets(status) {
        if let Some(name) = take(target, NAME) {
            target.entry(TAG).or_insert(name);
        }
    }
}

/// Call this before converting the spec, since it reads the containers as v1 has them.
pub fn from_v1(object: &mut Value) {
    let mut containers = object["spec"]["containers"].as_array().into_iter().flatten();
    let serving = containers.position(|container| !container["ports"][0].is_null()).unwrap_or(0);
    let digest = object["status"]["containerStatuses"][serving].get("imageDigest").cloned();
    let (public, internal) = (host(&object["status"]["url"]), host(&object["status"]["address"]["url"]));

    let Some(Value::Object(status)) = object.get_mut("status") else { return };
    put(status, "imageDigest", digest);
    put(status, "domain", public);
    put(status, "domainInternal", internal.clone());
    if let Some(Value::Object(address)) = status.get_mut("address") {
        put(address, "hostname", internal);
    }
    for target in targets(status) {
        let tag = target.get(TAG).cloned();
        put(target, NAME, tag);
    }
}

fn host(url: &Value) -> Option<String> {
    Some(url.as_str()?.parse::<http::Uri>().ok()?.host()?.into())
}

fn host_to_url(fields: &mut Fields, name: &str) {
    if let Some(Value::String(host)) = take(fields, name) {
        fields.entry("url").or_insert(format!("http://{host}").into());
    }
}
