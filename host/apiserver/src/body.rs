//! Request bodies: JSON, YAML, and the protobuf that `kubectl create` sends.

mod protobuf;

use axum::body::Body;
use bytes::Bytes;
use ebb_api::yaml::{self, MAX_OBJECT_BYTES};
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;

use crate::{
    failure::{Failure, Outcome},
    request::Request,
};

pub const APPLY: &str = "application/apply-patch+yaml";

/// Twice the depth of any schema, and short of the depth at which an object could be stored but not read.
const MAX_DEPTH: usize = 48;

pub async fn collect(body: Body) -> Outcome<Bytes> {
    match Limited::new(body, MAX_OBJECT_BYTES).collect().await {
        Ok(content) => Ok(content.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "Request entity too large: the limit is 3 MiB"))
        }
        Err(error) => Err(Failure::bad_request(error)),
    }
}

pub fn decode(request: &Request, content: &[u8]) -> Outcome<Value> {
    let unreadable = |error: &dyn std::fmt::Display| Failure::bad_request(format!("cannot read the body: {error}"));
    match request.content_type.as_str() {
        "application/vnd.kubernetes.protobuf" => protobuf::decode(request, content),
        "application/yaml" | APPLY => serde_saphyr::from_slice_with_options(content, yaml::options(MAX_OBJECT_BYTES))
            .map_err(|error| unreadable(&error)),
        other if other.is_empty() || other.ends_with("json") => {
            serde_json::from_slice(content).map_err(|error| unreadable(&error))
        }
        other => Err(unsupported(format_args!("{other:?}; send application/json"))),
    }
}

pub fn unsupported(what: impl std::fmt::Display) -> Failure {
    Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the API of `ebb up` does not read {what}"))
}

pub fn check_depth(object: &Value) -> Outcome<()> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            _ => true,
        }
    }
    let too_deep = || Failure::bad_request(format!("the object is nested more than {MAX_DEPTH} deep"));
    fits(object, MAX_DEPTH).then_some(()).ok_or_else(too_deep)
}
