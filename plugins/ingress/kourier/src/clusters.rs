//! A cluster for each port of a Service.

use std::{net::IpAddr, time::Duration};

use ebb_sdk::ingress::{Endpoint, Protocol, Split, XdsResource};

use crate::{
    envoy::{
        cluster::{
            self, CircuitBreakers, Cluster, ClusterLoadAssignment, LbEndpoint, LocalityLbEndpoints, STATIC, STRICT_DNS,
            Thresholds,
        },
        core::{self, Address},
        extensions::{ExplicitHttpConfig, HttpProtocolOptions},
        protobuf::{Any, MapEntry},
    },
    resource::resource,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Envoy's default of 1,024 is soon reached by requests that wait for a pod. The proxy bounds its own queues.
const MAX_REQUESTS: u32 = 1 << 20;

// Higher than the proxy's limits, so that the proxy refuses a request and says why. Envoy's defaults are 100 and 60.
pub const MAX_HEADERS: u32 = 4000;
pub const MAX_HEAD_KIB: u32 = 2048;

const HTTP_OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";

pub fn name(split: &Split) -> String {
    format!("{}/{}/{}", split.service.namespace, split.service.name, split.port)
}

pub fn of_split(split: &Split) -> XdsResource {
    build(&name(split), &split.endpoints, split.protocol)
}

pub fn build(name: &str, endpoints: &[Endpoint], protocol: Protocol) -> XdsResource {
    let needs_dns = endpoints.iter().any(|endpoint| endpoint.host.parse::<IpAddr>().is_err());
    let lb_endpoints = Vec::from_iter(endpoints.iter().map(|Endpoint { host, port }| LbEndpoint {
        endpoint: Some(cluster::Endpoint { address: Some(Address::new(host, *port)) }),
    }));
    let thresholds = Thresholds {
        max_connections: Some(MAX_REQUESTS),
        max_pending_requests: Some(MAX_REQUESTS),
        max_requests: Some(MAX_REQUESTS),
        max_retries: Some(MAX_REQUESTS),
    };
    let http_options = HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            max_headers_count: Some(MAX_HEADERS),
            max_response_headers_kb: Some(MAX_HEAD_KIB),
        }),
        explicit_http_config: Some(ExplicitHttpConfig {
            http_protocol_options: (protocol != Protocol::H2c).then_some(()),
            http2_protocol_options: (protocol == Protocol::H2c).then_some(()),
        }),
    };
    let cluster = Cluster {
        name: name.into(),
        r#type: Some(if needs_dns { STRICT_DNS } else { STATIC }),
        connect_timeout: Some(CONNECT_TIMEOUT.into()),
        circuit_breakers: Some(CircuitBreakers { thresholds: vec![thresholds] }),
        load_assignment: Some(ClusterLoadAssignment {
            cluster_name: name.into(),
            endpoints: vec![LocalityLbEndpoints { lb_endpoints }],
        }),
        typed_extension_protocol_options: vec![MapEntry {
            key: HTTP_OPTIONS.into(),
            value: Some(Any::pack(HTTP_OPTIONS, &http_options)),
        }],
    };
    resource("envoy.config.cluster.v3.Cluster", name, &cluster, &Cluster::default())
}
