//! Applies a KIngress to one request: where it goes and with which headers, or the answer that it gets at once.

use std::{net::IpAddr, sync::Arc};

use ebb_api::{
    access::TokenRule,
    ingress::{HASH_HEADER, HASH_OVERRIDE, PROBE_HEADER, UNKNOWN_GATEWAY_HEADER},
};
use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{HOST, LOCATION},
    request::Parts,
    uri::Authority,
};

use crate::{
    access::{Refusal, Sender},
    backend::Backend,
    body::Body,
    client::Client,
    error::RequestError,
    headers,
    hosts::{Choice, Destination, SplitTarget},
    listener_role::ListenerRole,
    route_rules::RouteRules,
};

const PROBE: HeaderName = HeaderName::from_static(PROBE_HEADER);
const HASH: HeaderName = HeaderName::from_static(HASH_HEADER);

pub enum Routed {
    Open(Destination),
    Conditional(Arc<Backend>, Box<Conditions>),
    Answered(Response<Body>),
}

/// What a Route's annotations still ask of a request that has been routed.
pub struct Conditions {
    pub token: Option<Arc<TokenRule>>,
    pub rules: Option<Arc<RouteRules>>,
    /// According to trusted hops.
    pub client: IpAddr,
    pub affinity: Option<u64>,
    pub set_cookie: Option<HeaderValue>,
}

/// A request whose sender is refused is left as it came, so that it can be routed again.
pub fn route(
    client: &Client,
    request: &mut Parts,
    authority: &mut Authority,
) -> Result<Result<Routed, Box<Refusal>>, RequestError> {
    let hosts = client.proxy.hosts.read();
    let forwarded = client.origin.forwarded_client(client.role, &request.headers, &hosts.trust);
    let origin = forwarded.as_ref().unwrap_or(&client.origin);
    let host = hosts.find(&headers::host(authority), client.role).ok_or(RequestError::UnknownHost)?;
    let path = host.path(request).ok_or(RequestError::UnknownPath)?;
    // Until a gateway is trusted, the proxy cannot tell whether the request reached that gateway over TLS.
    if path.redirects && !origin.is_secure && (client.role != ListenerRole::Gateway || forwarded.is_some()) {
        return redirect(request, authority, client.proxy.https_port).map(|response| Ok(Routed::Answered(response)));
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
        if client.role == ListenerRole::Gateway && !hosts.trust.may_use_gateway_port(client.origin.address) {
            client.origin.header.clone().map(|hop| response.headers_mut().insert(UNKNOWN_GATEWAY_HEADER, hop));
        }
        return Ok(Ok(Routed::Answered(response)));
    }

    // Probes are answered above for anyone. They reach no app, and a gateway is probed before the proxies know it.
    let (listener, hop) = (client.role, client.origin.address);
    let (pods, trust) = (&hosts.pods, &hosts.trust);
    let sender = Sender { listener, hop, client: origin.address, headers: &request.headers, pods, trust };
    if let Err(refusal) = sender.check_listener() {
        return Ok(Err(refusal));
    }
    let Choice { destination, tag_headers, revisions, session } =
        hosts.choose(&split.target, request, host.is_public)?;
    let routed = match (destination, revisions) {
        (Destination::Revision(backend), Some(revisions)) => {
            if let Err(refusal) = sender.check_caller(&revisions.restrictions, &backend, host.is_public) {
                return Ok(Err(refusal));
            }
            match (revisions.restrictions.rules.as_ref().ok().and_then(|rules| rules.token.clone()), &revisions.rules) {
                (None, None) => Routed::Open(Destination::Revision(backend)),
                (token, rules) => {
                    let affinity = session.map(|session| session.key);
                    let set_cookie = session.and_then(|session| session.set_cookie(origin.is_secure));
                    let conditions =
                        Conditions { token, rules: rules.clone(), client: origin.address, affinity, set_cookie };
                    Routed::Conditional(backend, conditions.into())
                }
            }
        }
        (destination, _) => Routed::Open(destination),
    };
    let is_in_cluster = client.origin.is_in_cluster(origin, client.role, &hosts.trust);
    headers::set_forwarded(&mut request.headers, origin, authority, is_in_cluster);
    tag_headers.write(&mut request.headers);
    for (name, value) in &split.headers {
        request.headers.insert(name, value.clone());
    }
    if let SplitTarget::Aliases(aliases) = &split.target {
        aliases.rewrite(request)?;
    }
    if let Some(rewritten) = &path.rewrite_host {
        *authority = rewritten.clone();
        request.headers.remove(HOST);
    }
    Ok(Ok(routed))
}

fn redirect(request: &Parts, authority: &Authority, port: Option<u16>) -> Result<Response<Body>, RequestError> {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = request.uri.path_and_query().map_or("/", |path| path.as_str());
    let response = Response::builder().status(StatusCode::MOVED_PERMANENTLY);
    let response = response.header(LOCATION, format!("https://{}{port}{path}", authority.host()));
    response.body(Body::default()).map_err(|_| RequestError::BadHost)
}
