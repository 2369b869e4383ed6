//! A cluster for each port of a Service.

use std::{net::IpAddr, time::Duration};

use ebb_sdk::ingress::{Endpoint, Protocol, Split, XdsResource};

use crate::message::{Message, address};

/// Envoy's default of 1,024 is soon reached by requests that wait for a pod. The proxy bounds its own queues.
const MAX_REQUESTS: u32 = 1 << 20;

/// Above the proxy's limits, whose refusals say why. Envoy's defaults are 100 headers and 60 KiB.
const MAX_HEADERS: u32 = 4000;
pub const MAX_HEAD_KIB: u32 = 2048;

/// An `HttpProtocolOptions` with `max_headers_count`.
pub fn header_limits() -> Message {
    Message::new().wrapped(2, MAX_HEADERS)
}

pub fn name(split: &Split) -> String {
    format!("{}/{}/{}", split.service.namespace, split.service.name, split.port)
}

pub fn of_split(split: &Split) -> XdsResource {
    build(&name(split), &split.endpoints, split.protocol)
}

pub fn build(name: &str, endpoints: &[Endpoint], protocol: Protocol) -> XdsResource {
    let is_named = endpoints.iter().any(|endpoint| endpoint.host.parse::<IpAddr>().is_err());
    // endpoint.address
    let members =
        endpoints.iter().map(|one| Message::new().message(1, Message::new().message(1, address(&one.host, one.port))));
    // cluster_name, endpoints.lb_endpoints
    let assignment = Message::new().text(1, name).message(2, Message::new().each(2, members));
    // max_connections, max_pending_requests, max_requests, max_retries
    let thresholds = (2..=5).fold(Message::new(), |limits, field| limits.wrapped(field, MAX_REQUESTS));
    let kind = "extensions.upstreams.http.v3.HttpProtocolOptions";
    // http2_protocol_options or http_protocol_options
    let version = Message::new().message(if protocol == Protocol::H2c { 2 } else { 1 }, Message::new());
    let http = Message::new()
        .message(1, header_limits().wrapped(7, MAX_HEAD_KIB)) // common_http_protocol_options, max_response_headers_kb
        .message(3, version); // explicit_http_config
    let options = Message::new().text(1, &format!("envoy.{kind}")).message(2, http.any(kind));
    Message::new()
        .number(2, is_named) // type: STATIC or STRICT_DNS
        .duration(4, Duration::from_secs(5)) // connect_timeout
        .message(10, Message::new().message(1, thresholds)) // circuit_breakers
        .message(33, assignment) // load_assignment
        .message(36, options) // typed_extension_protocol_options
        .resource("config.cluster.v3.Cluster", name, Message::new())
}
