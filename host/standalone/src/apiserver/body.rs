//! Request bodies: JSON, YAML, and the protobuf that `kubectl create` sends.

mod protobuf;

use axum::body::Body;
use bytes::Bytes;
use ebb_api::yaml::{self, MAX_OBJECT_BYTES};
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;

use crate::apiserver::{
    error::{ApiError, ApiResult},
    request::Request,
};

pub const APPLY: &str = "application/apply-patch+yaml";

/// Twice the depth of any schema, and well below serde_json's limit, past which a stored object could not be read back.
const MAX_DEPTH: usize = 48;

pub async fn collect(body: Body) -> ApiResult<Bytes> {
    match Limited::new(body, MAX_OBJECT_BYTES).collect().await {
        Ok(content) => Ok(content.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "Request entity too large: the limit is 3 MiB"))
        }
        Err(error) => Err(ApiError::bad_request(error)),
    }
}

pub fn decode(request: &Request, content: &[u8]) -> ApiResult<Value> {
    let invalid_body = |error: &dyn std::fmt::Display| ApiError::bad_request(format!("cannot read the body: {error}"));
    match request.content_type.as_str() {
        "application/vnd.kubernetes.protobuf" => protobuf::decode(content, request.name.is_none()),
        "application/yaml" | APPLY => serde_saphyr::from_slice_with_options(content, yaml::options(MAX_OBJECT_BYTES))
            .map_err(|error| invalid_body(&error)),
        other if other.is_empty() || other.ends_with("json") => {
            serde_json::from_slice(content).map_err(|error| invalid_body(&error))
        }
        other => Err(ApiError::unsupported_media_type(format_args!("{other:?}; send application/json"))),
    }
}

pub fn check_depth(object: &Value) -> ApiResult<()> {
    fn fits(value: &Value, depth_left: usize) -> bool {
        match value {
            Value::Object(fields) => depth_left > 0 && fields.values().all(|field| fits(field, depth_left - 1)),
            Value::Array(items) => depth_left > 0 && items.iter().all(|item| fits(item, depth_left - 1)),
            _ => true,
        }
    }
    let too_deep = || ApiError::bad_request(format!("the object is nested more than {MAX_DEPTH} deep"));
    fits(object, MAX_DEPTH).then_some(()).ok_or_else(too_deep)
}
