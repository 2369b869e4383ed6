//! Applies a KIngress to one request: where it goes and with which headers, or the answer that it gets at once.

use std::ops::ControlFlow::{self, Break, Continue};

use ebb_api::ingress::{HASH_HEADER, HASH_OVERRIDE, PROBE_HEADER};
use http::{
    HeaderName, Response, StatusCode,
    header::{HOST, LOCATION},
    request::Parts,
    uri::Authority,
};

use crate::{
    body::Body,
    connection::Client,
    headers,
    hosts::{Destination, Target},
    listener::Side,
    refusal::Refusal,
};

const PROBE: HeaderName = HeaderName::from_static(PROBE_HEADER);
const HASH: HeaderName = HeaderName::from_static(HASH_HEADER);

pub fn direct(
    client: &Client,
    request: &mut Parts,
    authority: &mut Authority,
) -> Result<ControlFlow<Response<Body>, Destination>, Refusal> {
    let hosts = client.proxy.hosts.read();
    let relayed = client.origin.behind(client.side, &request.headers, &hosts.trust);
    let origin = relayed.as_ref().unwrap_or(&client.origin);
    let claim = hosts.find(&headers::host(authority), client.side).ok_or(Refusal::UnknownHost)?;
    let path = claim.path(request).ok_or(Refusal::UnknownPath)?;
    // Of a gateway that is not known yet, the proxy cannot tell whether it took the request over TLS.
    if path.redirects && !origin.is_secure && (client.side != Side::Gateway || relayed.is_some()) {
        return redirect(request, authority, client.proxy.https_port).map(Break);
    }
    let split = path.choose().ok_or(Refusal::UnknownPath)?;

    let is_probe = request.headers.get(PROBE).is_some_and(|value| value == "probe");
    // A gateway must do this itself, to show that it has the current KIngress.
    if is_probe && client.side != Side::Gateway && request.headers.get(HASH).is_some_and(|hash| hash == HASH_OVERRIDE) {
        request.headers.insert(HASH, claim.hash.clone());
    }
    if is_probe && !matches!(split.target, Target::Service { .. }) {
        let mut response = Response::new(Body::default());
        response.headers_mut().extend(request.headers.remove(HASH).map(|hash| (HASH, hash)));
        return Ok(Break(response));
    }

    let (destination, marks) = hosts.follow(&split.target, &request.headers, claim.is_public)?;
    let is_in_cluster = client.origin.is_in_cluster(origin, client.side, &hosts.trust);
    headers::vouch(&mut request.headers, origin, authority, is_in_cluster);
    marks.write(&mut request.headers);
    for (name, value) in &split.headers {
        request.headers.insert(name, value.clone());
    }
    if let Some(host) = &path.rewrite_host {
        *authority = host.clone();
        request.headers.remove(HOST);
    }
    Ok(Continue(destination))
}

fn redirect(request: &Parts, authority: &Authority, port: Option<u16>) -> Result<Response<Body>, Refusal> {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = request.uri.path_and_query().map_or("/", |path| path.as_str());
    let response = Response::builder().status(StatusCode::MOVED_PERMANENTLY);
    let response = response.header(LOCATION, format!("https://{}{port}{path}", authority.host()));
    response.body(Body::default()).map_err(|_| Refusal::BadHost)
}
