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
    client::Client,
    error::RequestError,
    headers,
    hosts::{Destination, SplitTarget},
    listener_role::ListenerRole,
};

const PROBE: HeaderName = HeaderName::from_static(PROBE_HEADER);
const HASH: HeaderName = HeaderName::from_static(HASH_HEADER);

pub fn route(
    client: &Client,
    request: &mut Parts,
    authority: &mut Authority,
) -> Result<ControlFlow<Response<Body>, Destination>, RequestError> {
    let hosts = client.proxy.hosts.read();
    let forwarded = client.origin.forwarded_client(client.role, &request.headers, &hosts.trust);
    let origin = forwarded.as_ref().unwrap_or(&client.origin);
    let host = hosts.find(&headers::host(authority), client.role).ok_or(RequestError::UnknownHost)?;
    let path = host.path(request).ok_or(RequestError::UnknownPath)?;
    // Until a gateway is trusted, the proxy cannot tell whether the request reached that gateway over TLS.
    if path.redirects && !origin.is_secure && (client.role != ListenerRole::Gateway || forwarded.is_some()) {
        return redirect(request, authority, client.proxy.https_port).map(Break);
    }
    let split = path.choose().ok_or(RequestError::UnknownPath)?;

    let is_probe = request.headers.get(PROBE).is_some_and(|value| value == "probe");
    // A gateway must replace the hash itself, to show that it has the current KIngress.
    if is_probe
        && client.role != ListenerRole::Gateway
        && request.headers.get(HASH).is_some_and(|hash| hash == HASH_OVERRIDE)
    {
        request.headers.insert(HASH, host.hash.clone());
    }
    if is_probe && !matches!(split.target, SplitTarget::Service { .. }) {
        let mut response = Response::new(Body::default());
        response.headers_mut().extend(request.headers.remove(HASH).map(|hash| (HASH, hash)));
        return Ok(Break(response));
    }

    let (destination, tag_headers) = hosts.destination(&split.target, &request.headers, host.is_public)?;
    let is_in_cluster = client.origin.is_in_cluster(origin, client.role, &hosts.trust);
    headers::set_forwarded(&mut request.headers, origin, authority, is_in_cluster);
    tag_headers.write(&mut request.headers);
    for (name, value) in &split.headers {
        request.headers.insert(name, value.clone());
    }
    if let Some(rewritten) = &path.rewrite_host {
        *authority = rewritten.clone();
        request.headers.remove(HOST);
    }
    Ok(Continue(destination))
}

fn redirect(request: &Parts, authority: &Authority, port: Option<u16>) -> Result<Response<Body>, RequestError> {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = request.uri.path_and_query().map_or("/", |path| path.as_str());
    let response = Response::builder().status(StatusCode::MOVED_PERMANENTLY);
    let response = response.header(LOCATION, format!("https://{}{port}{path}", authority.host()));
    response.body(Body::default()).map_err(|_| RequestError::BadHost)
}
