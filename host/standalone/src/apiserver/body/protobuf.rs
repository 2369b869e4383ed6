//! The few messages that kubectl and kn send as protobuf. The field numbers are those of `k8s.io/api`.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use ebb_api::Entries;
use prost::Message;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::apiserver::error::{ApiError, ApiResult};

const MAGIC: &[u8] = b"k8s\0";

/// These messages lack the fields that only a stored object has, so they can create an object but not update one.
pub fn decode(content: &[u8], is_creation: bool) -> ApiResult<Value> {
    let content = content.strip_prefix(MAGIC).ok_or_else(|| ApiError::bad_request("the body is not protobuf"))?;
    let Envelope { type_meta, raw } = Envelope::decode(content).map_err(ApiError::bad_request)?;
    match type_meta.unwrap_or_default().kind.as_str() {
        "DeleteOptions" => to_json::<DeleteOptions>(&raw),
        "Namespace" if is_creation => to_json::<Namespace>(&raw),
        "ConfigMap" if is_creation => to_json::<ConfigMap>(&raw),
        "Secret" if is_creation => to_json::<Secret>(&raw),
        "ServiceAccount" if is_creation => to_json::<ServiceAccount>(&raw),
        kind => Err(ApiError::unsupported_media_type(format_args!(
            "this write of a {kind} as protobuf; use `kubectl apply`, or JSON"
        ))),
    }
}

fn to_json<M: Message + Default + Serialize>(raw: &[u8]) -> ApiResult<Value> {
    let mut value = json!(M::decode(raw).map_err(ApiError::bad_request)?);
    drop_unset(&mut value);
    if let Some(metadata) = value.get_mut("metadata") {
        drop_unset(metadata);
    }
    Ok(value)
}

/// Go writes out an unset string as an empty one.
fn drop_unset(message: &mut Value) {
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|_, field| ![json!(null), json!(""), json!([]), json!({})].contains(field));
    }
}

fn serialize_base64<S: Serializer>(entries: &BTreeMap<String, Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes))))
}

#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: Entries,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: Entries,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

#[derive(Message, Serialize)]
struct Namespace {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ConfigMap {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(btree_map = "string, string", tag = "2")]
    data: Entries,
    #[prost(btree_map = "string, bytes", tag = "3")]
    #[serde(serialize_with = "serialize_base64")]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, optional, tag = "4")]
    immutable: Option<bool>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    #[serde(serialize_with = "serialize_base64")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    r#type: String,
    #[prost(btree_map = "string, string", tag = "4")]
    string_data: Entries,
    #[prost(bool, optional, tag = "5")]
    immutable: Option<bool>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceAccount {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Metadata>,
    #[prost(message, repeated, tag = "2")]
    secrets: Vec<ObjectReference>,
    #[prost(message, repeated, tag = "3")]
    image_pull_secrets: Vec<LocalObjectReference>,
    #[prost(bool, optional, tag = "4")]
    automount_service_account_token: Option<bool>,
}

#[derive(Message, Serialize)]
struct ObjectReference {
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(Message, Serialize)]
struct LocalObjectReference {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    #[prost(int64, optional, tag = "1")]
    grace_period_seconds: Option<i64>,
    #[prost(message, optional, tag = "2")]
    preconditions: Option<Preconditions>,
    #[prost(string, optional, tag = "4")]
    propagation_policy: Option<String>,
    #[prost(string, repeated, tag = "5")]
    dry_run: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    #[prost(string, optional, tag = "1")]
    uid: Option<String>,
    #[prost(string, optional, tag = "2")]
    resource_version: Option<String>,
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn secret(name: String, content: Vec<u8>) -> Vec<u8> {
        let metadata = Some(Metadata { name, ..Metadata::default() });
        Secret { metadata, data: BTreeMap::from([("key".into(), content)]), ..Secret::default() }.encode_to_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_secret_reads_as_its_json(name in "[a-zé]{1,9}", content in vec(any::<u8>(), 0..20)) {
            let expected = json!({"metadata": {"name": name}, "data": {"key": BASE64_STANDARD.encode(&content)}});
            prop_assert_eq!(to_json::<Secret>(&secret(name, content)).unwrap(), expected);
        }

        #[test]
        fn damaged_bytes_give_an_object_or_a_bad_request(damage in vec((any::<Index>(), any::<u8>()), 1..4)) {
            let mut raw = secret("café".into(), vec![0xff; 12]);
            for (position, byte) in damage {
                let index = position.index(raw.len());
                raw[index] = byte;
            }
            for result in [to_json::<Secret>(&raw), to_json::<ServiceAccount>(&raw), to_json::<DeleteOptions>(&raw)] {
                match result {
                    Ok(value) => prop_assert!(value.as_object().unwrap().values().all(|field| !field.is_null())),
                    Err(error) => prop_assert!(error.code.as_u16() == 400 && !error.message.is_empty()),
                }
            }
        }
    }
}
