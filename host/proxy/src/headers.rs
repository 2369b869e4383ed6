//! What the proxy changes in the head of a request and of a response.

use std::borrow::Cow;

use bytes::Bytes;
use ebb_telemetry::{TRACEPARENT, TraceContext};
use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Uri, Version,
    header::{CONNECTION, CONTENT_LENGTH, COOKIE, EXPECT, FORWARDED, HOST, TE, TRANSFER_ENCODING, UPGRADE},
    uri::{Authority, PathAndQuery, Scheme},
};
use hyper::body::Body;

use crate::{
    origin::{FORWARDED_FOR, FORWARDED_PROTO, Origin},
    refusal::Refusal,
};

/// `NAMESPACE/NAME`, from one proxy to another.
pub const REVISION: HeaderName = HeaderName::from_static("ebb-revision");

pub const MAX_HEADERS: usize = 100;
pub const MAX_HEAD_BYTES: usize = 128 << 10;

pub fn check_size<B>(request: &Request<B>) -> Result<(), Refusal> {
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let fields: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    let fits = request.headers().len() <= MAX_HEADERS && target + fields <= MAX_HEAD_BYTES;
    if fits { Ok(()) } else { Err(Refusal::HeadTooLarge) }
}

/// The host and port that a request names. Its target outranks its Host header.
pub fn authority<B>(request: &Request<B>) -> Result<Authority, Refusal> {
    let mut hosts = request.headers().get_all(HOST).iter();
    let authority = match (request.uri().authority(), hosts.next(), hosts.next()) {
        (Some(authority), _, None) => Some(authority.clone()),
        (None, Some(host), None) => Authority::try_from(host.as_bytes()).ok(),
        _ => None,
    };
    let is_plain = |authority: &Authority| {
        let port = authority.as_str().strip_prefix(authority.host());
        port.is_some_and(|port| port.bytes().all(|byte| byte == b':' || byte.is_ascii_digit()))
    };
    authority.filter(is_plain).ok_or(Refusal::BadHost)
}

/// The host as the table spells it.
pub fn host(authority: &Authority) -> Cow<'_, str> {
    let host = authority.host().trim_end_matches('.');
    if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}

/// Replaces whatever a client says about itself or about routing with what the proxy knows.
pub fn vouch(headers: &mut HeaderMap, origin: &Origin, authority: &Authority) {
    remove_where(headers, |name| {
        name.starts_with("knative-serving-") || matches!(name, "ebb-revision" | "x-forwarded-host" | "k-original-host")
    });
    let quote = if authority.as_str().contains(':') { "\"" } else { "" };
    let forwarded =
        ["for=", &origin.node, ";host=", quote, authority.as_str(), quote, ";proto=", origin.scheme()].concat();
    for (name, value) in [
        (FORWARDED_FOR, origin.plain.clone()),
        (FORWARDED_PROTO, Some(HeaderValue::from_static(origin.scheme()))),
        (FORWARDED, owned(forwarded.into())),
    ] {
        value.map(|value| headers.insert(name, value));
    }
    if !headers.contains_key(TRACEPARENT) {
        TraceContext::random().header().map(|trace| headers.insert(TRACEPARENT, trace));
    }
}

/// Drops the headers that concern only the client's connection. Returns whether it asks for another protocol.
pub fn detach_request<B>(request: &mut Request<B>) -> bool {
    let may_upgrade = request.version() == Version::HTTP_11 && has_token(request.headers(), CONNECTION, "upgrade");
    let headers = request.headers_mut();
    // Inside an h2c tunnel, requests would pass every check and limit.
    let upgrade = headers.get(UPGRADE).filter(|_| may_upgrade && !has_token(headers, UPGRADE, "h2c")).cloned();
    let takes_trailers = has_token(headers, TE, "trailers");
    detach(headers);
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
pub fn detach(headers: &mut HeaderMap) {
    // A length beside a transfer coding is not the body's.
    if headers.remove(TRANSFER_ENCODING).is_some() {
        headers.remove(CONTENT_LENGTH);
    }
    let named: Vec<_> = tokens(headers, CONNECTION).filter_map(|name| HeaderName::try_from(name).ok()).collect();
    remove_where(headers, |name| {
        matches!(name, "connection" | "keep-alive" | "proxy-connection" | "te" | "upgrade")
            || named.iter().any(|named| named == name)
    });
}

/// Puts a request in the form of the protocol that will carry it on.
pub fn reframe<B: Body>(request: &mut Request<B>, authority: Authority, h2c: bool) -> Result<(), Refusal> {
    let path = request.uri().path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
    if h2c {
        request.headers_mut().remove(HOST);
        let uri = Uri::builder().scheme(Scheme::HTTP).authority(authority).path_and_query(path).build();
        *request.uri_mut() = uri.map_err(|_| Refusal::BadHost)?;
        *request.version_mut() = Version::HTTP_2;
        return Ok(());
    }

    if request.uri().authority().is_some() || !request.headers().contains_key(HOST) {
        request.headers_mut().insert(HOST, authority.as_str().try_into().map_err(|_| Refusal::BadHost)?);
        *request.uri_mut() = path.into();
    }
    if request.version() == Version::HTTP_2 && request.headers().contains_key(COOKIE) {
        let crumbs: Vec<_> = request.headers().get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        owned(crumbs.join(&b"; "[..])).map(|cookie| request.headers_mut().insert(COOKIE, cookie));
    }
    // Left to itself, hyper would drop such a body from a GET.
    if !request.body().is_end_stream() && !request.headers().contains_key(CONTENT_LENGTH) {
        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    *request.version_mut() = Version::HTTP_11;
    Ok(())
}

fn owned(text: Vec<u8>) -> Option<HeaderValue> {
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
