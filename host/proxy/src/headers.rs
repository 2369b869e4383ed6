//! What the proxy changes in the head of a request and of a response.

use std::borrow::Cow;

use bytes::Bytes;
use ebb_net::http::{MAX_HEAD_BYTES, MAX_HEADERS};
use ebb_telemetry::{TRACEPARENT, TraceContext};
use http::{
    HeaderMap, HeaderName, HeaderValue, Uri, Version,
    header::{CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, FORWARDED, HOST, TE, TRANSFER_ENCODING, UPGRADE},
    request::Parts,
    uri::{Authority, PathAndQuery, Scheme},
};

use crate::{
    error::RequestError,
    origin::{FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO, Origin},
    upload::OutgoingRequest,
};

/// `NAMESPACE/NAME`, from one proxy to another.
pub const REVISION: HeaderName = HeaderName::from_static("ebb-revision");

/// Beside [`REVISION`], how many milliseconds the request has waited at the first proxy.
pub const QUEUED_MS: HeaderName = HeaderName::from_static("ebb-queued-ms");

/// Beside [`REVISION`], the key that keeps the client with one instance.
pub const AFFINITY: HeaderName = HeaderName::from_static("ebb-affinity");

/// The subject of the bearer token that the proxy has verified.
pub const SUBJECT: HeaderName = HeaderName::from_static("ebb-subject");

pub fn size(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
}

pub fn target_size(head: &Parts) -> usize {
    head.uri.path_and_query().map_or(0, |target| target.as_str().len())
}

pub fn check_size(head: &Parts) -> Result<(), RequestError> {
    let fits = head.headers.len() <= MAX_HEADERS && target_size(head) + size(&head.headers) <= MAX_HEAD_BYTES;
    if fits { Ok(()) } else { Err(RequestError::HeadTooLarge) }
}

/// The host and port that a request names. A host in the request target overrides the Host header.
pub fn authority(head: &Parts) -> Result<Authority, RequestError> {
    let mut hosts = head.headers.get_all(HOST).iter();
    let authority = match (head.uri.authority(), hosts.next(), hosts.next()) {
        (Some(authority), _, None) => Some(authority.clone()),
        (None, Some(host), None) => Authority::try_from(host.as_bytes()).ok(),
        _ => None,
    };
    authority.filter(is_host_and_port).ok_or(RequestError::BadHost)
}

/// Whether it has only a host and a numeric port.
fn is_host_and_port(authority: &Authority) -> bool {
    let port = authority.as_str().strip_prefix(host_of(authority));
    port.is_some_and(|port| port.bytes().all(|byte| byte == b':' || byte.is_ascii_digit()))
}

/// The same as [`Authority::host`], which searches the text several times.
fn host_of(authority: &Authority) -> &str {
    let text = authority.as_str();
    let has_only_host = !text.bytes().fold(false, |found, byte| found | matches!(byte, b':' | b'@' | b'['));
    if has_only_host { text } else { authority.host() }
}

/// The host as the host table has it: in lower case, without a final dot.
pub fn host(authority: &Authority) -> Cow<'_, str> {
    let host = host_of(authority).trim_end_matches('.');
    if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}

/// Replaces whatever a client says about itself or about routing with what the proxy knows.
///
/// A caller in the cluster may be a router, so it may say which host and scheme the original client asked for.
pub fn set_forwarded(headers: &mut HeaderMap, origin: &Origin, authority: &Authority, is_in_cluster: bool) {
    remove_where(headers, |name| {
        name.starts_with("knative-serving-")
            || matches!(name, "ebb-revision" | "ebb-queued-ms" | "ebb-affinity" | "k-original-host")
            || (name == FORWARDED_HOST && !is_in_cluster)
            || is_forwarded_lookalike(name)
            || is_subject_or_lookalike(name)
    });
    let from_caller = |name| is_in_cluster.then(|| headers.get(name)?.to_str().ok()?.split(',').next()).flatten();
    let is_secure =
        origin.is_secure || from_caller(FORWARDED_PROTO).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"));
    let scheme = if is_secure { "https" } else { "http" };
    let original = from_caller(FORWARDED_HOST).and_then(|host| Authority::try_from(host).ok()).filter(is_host_and_port);
    let host = original.as_ref().unwrap_or(authority).as_str();
    // RFC 7239 quotes a value that has a colon.
    let quote = if host.contains(':') { "\"" } else { "" };
    let (open, close) = if origin.address.is_ipv6() { ("for=\"[", "]\";host=") } else { ("for=", ";host=") };
    let [open, close, quote, host, proto] = [open, close, quote, host, scheme].map(str::as_bytes);
    let address = origin.header.as_ref().map_or(&[][..], HeaderValue::as_bytes);
    let forwarded = [open, address, close, quote, host, quote, b";proto=", proto].concat();
    for (name, value) in [
        (FORWARDED_FOR, origin.header.clone()),
        (FORWARDED_PROTO, Some(HeaderValue::from_static(scheme))),
        (FORWARDED, header_value(forwarded)),
    ] {
        value.map(|value| headers.insert(name, value));
    }
    if !headers.contains_key(TRACEPARENT) {
        TraceContext::random().header().map(|trace| headers.insert(TRACEPARENT, trace));
    }
}

/// Returns whether the request asks for an upgrade to another protocol. The headers for that are kept.
pub fn strip_request_hop_by_hop(Parts { version, headers, .. }: &mut Parts) -> bool {
    if !headers.keys().any(|name| is_hop_by_hop(name.as_str()) || name == EXPECT) {
        return false;
    }
    let may_upgrade = *version == Version::HTTP_11 && has_token(headers, CONNECTION, "upgrade");
    // Inside an h2c tunnel, requests would pass every check and limit.
    let upgrade = headers.get(UPGRADE).filter(|_| may_upgrade && !has_token(headers, UPGRADE, "h2c")).cloned();
    let takes_trailers = has_token(headers, TE, "trailers");
    strip_hop_by_hop(headers);
    // The proxy sends "100 Continue" itself, once a pod takes the body.
    headers.remove(EXPECT);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    let Some(upgrade) = upgrade else { return false };
    headers.insert(UPGRADE, upgrade);
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    true
}

/// Drops the headers that concern only one connection.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if !headers.keys().any(|name| is_hop_by_hop(name.as_str())) {
        return;
    }
    // A length beside a transfer coding is not the body's.
    if headers.remove(TRANSFER_ENCODING).is_some() {
        headers.remove(CONTENT_LENGTH);
    }
    let named = tokens(headers, CONNECTION).filter(|name| !is_hop_by_hop(name));
    let named: Vec<_> = named.filter_map(|name| HeaderName::try_from(name).ok()).collect();
    remove_where(headers, |name| is_hop_by_hop(name) || named.iter().any(|named| named == name));
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade")
}

/// Rewrites a request for the protocol that the app speaks: HTTP/2 if `h2c`, or else HTTP/1.1.
pub fn set_protocol(request: &mut OutgoingRequest, authority: &Authority, h2c: bool) -> Result<(), RequestError> {
    let has_body = request.has_body();
    let Parts { uri, headers, version, .. } = &mut request.head;
    let path = || uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
    if h2c {
        headers.remove(HOST);
        let absolute = Uri::builder().scheme(Scheme::HTTP).authority(authority.clone()).path_and_query(path()).build();
        (*uri, *version) = (absolute.map_err(|_| RequestError::BadHost)?, Version::HTTP_2);
        return Ok(());
    }

    if uri.authority().is_some() || !headers.contains_key(HOST) {
        headers.insert(HOST, authority.as_str().try_into().map_err(|_| RequestError::BadHost)?);
        *uri = path().into();
    }
    if *version == Version::HTTP_2 && headers.contains_key(COOKIE) {
        let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        header_value(crumbs.join(&b"; "[..])).map(|cookie| headers.insert(COOKIE, cookie));
    }
    // Without this header, hyper would drop such a body from a GET.
    if has_body && !headers.contains_key(CONTENT_LENGTH) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    *version = Version::HTTP_11;
    Ok(())
}

/// CGI and WSGI spell `_` and `-` alike, so an app could take this for a forwarding header.
fn is_forwarded_lookalike(name: &str) -> bool {
    name.starts_with('x') && name.contains('_') && name.replace('_', "-").starts_with("x-forwarded-")
}

/// Some servers turn every character but letters and digits into `_`.
fn is_subject_or_lookalike(name: &str) -> bool {
    let between = name.strip_prefix("ebb").and_then(|rest| rest.strip_suffix("subject"));
    between.is_some_and(|between| !between.bytes().any(|byte| byte.is_ascii_alphanumeric()))
}

fn header_value(text: Vec<u8>) -> Option<HeaderValue> {
    HeaderValue::from_maybe_shared(Bytes::from(text)).ok()
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|found| found.eq_ignore_ascii_case(token))
}

fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    let unwanted: Vec<_> = headers.keys().filter(|name| is_unwanted(name.as_str())).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

/// Whether a head or trailers have gRPC's status Unknown, Internal, Unavailable or Data loss.
pub fn has_grpc_failure(fields: &HeaderMap) -> bool {
    fields.get("grpc-status").is_some_and(|status| matches!(status.as_bytes(), b"2" | b"13" | b"14" | b"15"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_header_quotes_ipv6_addresses_and_ports() {
        for (client, host, expected) in [
            ("10.0.0.1", "app.test", "for=10.0.0.1;host=app.test;proto=http"),
            ("fd00::1", "app.test:80", r#"for="[fd00::1]";host="app.test:80";proto=http"#),
        ] {
            let (mut headers, origin) = (HeaderMap::new(), Origin::new(client.parse().unwrap(), false));
            set_forwarded(&mut headers, &origin, &Authority::from_static(host), false);
            assert_eq!(headers[FORWARDED], expected);
            assert_eq!(headers[FORWARDED_FOR], client);
        }
    }
}
