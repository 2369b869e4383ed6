//! The proxy's refusals in gRPC's form. A gRPC client reads no text from an HTTP error, and only guesses its code.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Version,
    header::{CONTENT_TYPE, TE},
    request,
};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// Marks a refusal that still has its HTTP status, which the proxy that the client called has yet to count.
const REFUSAL: HeaderName = HeaderName::from_static("ebb-grpc-refusal");

/// What `grpc-message` must escape, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

const DEADLINE_EXCEEDED: u16 = 4;
const PERMISSION_DENIED: u16 = 7;
const RESOURCE_EXHAUSTED: u16 = 8;
const UNIMPLEMENTED: u16 = 12;
const INTERNAL: u16 = 13;
const UNAVAILABLE: u16 = 14;
const UNAUTHENTICATED: u16 = 16;

/// Not true of gRPC-Web, which has its status in the body.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let suffix = headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().strip_prefix(b"application/grpc"));
    suffix.is_some_and(|suffix| matches!(suffix, [] | [b'+' | b';', ..]))
}

/// The type of content is not enough. Something that goes by the status alone, such as nginx's `auth_request`, passes on its
/// client's headers, and would take the 200 of a refusal for consent.
pub fn is_call(head: &request::Parts) -> bool {
    head.version == Version::HTTP_2
        && head.method == Method::POST
        && is_grpc(&head.headers)
        && head.headers.get(TE).is_some_and(|te| te == "trailers")
}

/// Moves a refusal's text into the head, as a call that fails at once has it. [`finish_refusal`] must follow.
pub fn convert_refusal(response: &mut Response<Bytes>) {
    let code = match response.status() {
        StatusCode::UNAUTHORIZED => UNAUTHENTICATED,
        StatusCode::FORBIDDEN => PERMISSION_DENIED,
        StatusCode::NOT_FOUND | StatusCode::NOT_IMPLEMENTED => UNIMPLEMENTED,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::URI_TOO_LONG | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => {
            RESOURCE_EXHAUSTED
        }
        StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => UNAVAILABLE,
        StatusCode::GATEWAY_TIMEOUT => DEADLINE_EXCEEDED,
        _ => INTERNAL,
    };
    let message = percent_encode(std::mem::take(response.body_mut()).trim_ascii_end(), ESCAPED).to_string();
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", code.into());
    HeaderValue::try_from(message).ok().map(|message| headers.insert("grpc-message", message));
    headers.insert(REFUSAL, HeaderValue::from_static("true"));
}

/// Gives a call's refusal by this proxy or by a peer the status 200, without which a client ignores `grpc-status`.
pub fn finish_refusal<B>(response: &mut Response<B>, is_call: bool) {
    if !response.status().is_success() && response.headers_mut().remove(REFUSAL).is_some() && is_call {
        *response.status_mut() = StatusCode::OK;
    }
}
