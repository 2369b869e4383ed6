//! Errors, as the `Status` objects that clients of Kubernetes understand.

use std::fmt::Display;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::{Value, json};

use crate::apiserver::{kinds::Kind, schema::FieldError};

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug)]
pub struct ApiError {
    pub code: StatusCode,
    reason: &'static str,
    pub message: String,
    details: Option<Box<Value>>,
}

impl ApiError {
    pub fn new(code: StatusCode, message: impl Display) -> Self {
        let reason = match code {
            StatusCode::BAD_REQUEST => "BadRequest",
            StatusCode::UNAUTHORIZED => "Unauthorized",
            StatusCode::FORBIDDEN => "Forbidden",
            StatusCode::NOT_FOUND => "NotFound",
            StatusCode::METHOD_NOT_ALLOWED => "MethodNotAllowed",
            StatusCode::CONFLICT => "Conflict",
            StatusCode::GONE => "Expired",
            StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge",
            StatusCode::UNSUPPORTED_MEDIA_TYPE => "UnsupportedMediaType",
            StatusCode::UNPROCESSABLE_ENTITY => "Invalid",
            StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
            _ => "InternalError",
        };
        Self { code, reason, message: message.to_string(), details: None }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("the API of `ebb up` does not support {what}"))
    }

    pub fn unsupported_media_type(what: impl Display) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the API of `ebb up` does not read {what}"))
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("{} {name:?} not found", kind.resource())).with_object(kind, name)
    }

    pub fn exists(kind: &Kind, name: &str) -> Self {
        let error = Self::new(StatusCode::CONFLICT, format!("{} {name:?} already exists", kind.resource()));
        Self { reason: "AlreadyExists", ..error.with_object(kind, name) }
    }

    pub fn conflict(kind: &Kind, name: &str, why: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, format!("cannot change {} {name:?}: {why}", kind.resource()))
            .with_object(kind, name)
    }

    pub fn invalid(kind: &Kind, name: &str, causes: &[FieldError]) -> Self {
        let summary: Vec<_> = causes.iter().map(|(field, message)| format!("{field}: {message}")).collect();
        let message = format!("{} {name:?} is invalid: {}", kind.name, summary.join("; "));
        let causes: Vec<_> =
            causes.iter().map(|(field, message)| json!({"field": field, "message": message})).collect();
        let details = json!({"group": kind.group, "kind": kind.name, "name": name, "causes": causes});
        Self { details: Some(details.into()), ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, message) }
    }

    /// Rewrites the field paths in the message and in the causes.
    pub fn with_renamed_fields(mut self, rename: impl Fn(&str) -> String) -> Self {
        self.message = rename(&self.message);
        let causes = self.details.as_mut().and_then(|details| details.get_mut("causes")?.as_array_mut());
        for cause in causes.into_iter().flatten() {
            cause["field"] = rename(cause["field"].as_str().unwrap_or_default()).into();
        }
        self
    }

    fn with_object(self, kind: &Kind, name: &str) -> Self {
        Self { details: Some(json!({"group": kind.group, "kind": kind.plural, "name": name}).into()), ..self }
    }

    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": self.reason,
            "message": self.message,
            "details": self.details,
        })
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.code, Json(self.status())).into_response()
    }
}
