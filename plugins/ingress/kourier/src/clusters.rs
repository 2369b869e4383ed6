//! A cluster for each port of a Service.

use std::{net::IpAddr, time::Duration};

use ebb_sdk::ingress::{Endpoint, Protocol, Split, XdsResource};

use crate::message::{Message, address};

/// Envoy's default of 1,024 is soon reached by requests that wait for a pod. The proxy bounds its own queues.
const MAX_REQUESTS: u32 = 1 << 20;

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
    let options = (protocol == Protocol::H2c).then(|| {
        let kind = "extensions.upstreams.http.v3.HttpProtocolOptions";
        // explicit_http_config.http2_protocol_options
        let http2 = Message::new().message(3, Message::new().message(2, Message::new()));
        Message::new().text(1, &format!("envoy.{kind}")).message(2, http2.any(kind))
    });
    Message::new()
        .number(2, is_named) // type: STATIC or STRICT_DNS
        .duration(4, Duration::from_secs(5)) // connect_timeout
        .message(10, Message::new().message(1, thresholds)) // circuit_breakers
        .message(33, assignment) // load_assignment
        .each(36, options) // typed_extension_protocol_options
        .resource("config.cluster.v3.Cluster", name, Message::new())
}
