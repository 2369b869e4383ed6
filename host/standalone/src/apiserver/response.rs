//! The responses to requests that succeed.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};

pub struct WriteResponse {
    pub json: String,
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl From<String> for WriteResponse {
    fn from(json: String) -> Self {
        Self { json, is_new: false, warnings: Vec::new() }
    }
}

pub fn json(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

impl IntoResponse for WriteResponse {
    fn into_response(self) -> Response {
        let mut response = json(self.json);
        *response.status_mut() = if self.is_new { StatusCode::CREATED } else { StatusCode::OK };
        // Clients limit the size of a response's head.
        for warning in self.warnings.iter().take(20) {
            let text: String = warning.chars().filter(|character| !character.is_control()).take(256).collect();
            if let Ok(value) = HeaderValue::from_bytes(format!("299 - {}", serde_json::json!(text)).as_bytes()) {
                response.headers_mut().append(header::WARNING, value);
            }
        }
        response
    }
}
