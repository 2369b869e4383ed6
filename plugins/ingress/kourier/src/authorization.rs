//! External authorization of each request, set by the `extauthz-*` keys.

use std::time::Duration;

use ebb_ingress_kit::Settings;
use ebb_sdk::ingress::{Endpoint, Protocol, XdsResource};

use crate::{
    clusters,
    envoy::{
        core::{EnvoyGrpc, GrpcService, HttpUri, V3},
        extensions::{BufferSettings, ExtAuthz, ExtAuthzPerRoute, HttpFilter, HttpService},
        protobuf::{Any, MapEntry},
    },
};

const FILTER: &str = "envoy.filters.http.ext_authz";
const CLUSTER: &str = "authorization";

pub struct Authorization {
    service: Endpoint,
    is_grpc: bool,
    allows_on_failure: bool,
    max_body_bytes: u32,
    packs_as_bytes: bool,
    timeout: Duration,
    path_prefix: String,
}

impl Authorization {
    pub fn read(settings: &Settings) -> Option<Self> {
        let endpoint = |text: &str| {
            let (host, port) = text.rsplit_once(':')?;
            Some(Endpoint { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
        };
        let positive = |key, default| {
            settings
                .get(key, "a number above 0", |text| text.parse().ok().filter(|number| *number > 0))
                .unwrap_or(default)
        };
        let is_grpc = |text| ["grpc", "http"].contains(&text).then_some(text == "grpc");
        Some(Self {
            service: settings.get("extauthz-host", "HOST:PORT", endpoint)?,
            is_grpc: settings.get("extauthz-protocol", "grpc or http", is_grpc).unwrap_or(true),
            allows_on_failure: settings.flag("extauthz-failure-mode-allow").unwrap_or(false),
            max_body_bytes: positive("extauthz-max-request-body-bytes", 8192),
            packs_as_bytes: settings.flag("extauthz-pack-as-bytes").unwrap_or(false),
            timeout: Duration::from_millis(positive("extauthz-timeout", 2000).into()),
            path_prefix: settings.text("extauthz-path-prefix").unwrap_or_default().into(),
        })
    }

    pub fn filter(&self) -> HttpFilter {
        let filter = ExtAuthz {
            grpc_service: self.is_grpc.then(|| GrpcService {
                envoy_grpc: Some(EnvoyGrpc { cluster_name: CLUSTER.into() }),
                timeout: Some(self.timeout.into()),
            }),
            http_service: (!self.is_grpc).then(|| HttpService {
                server_uri: Some(HttpUri {
                    uri: format!("http://{}:{}", self.service.host, self.service.port),
                    cluster: Some(CLUSTER.into()),
                    timeout: Some(self.timeout.into()),
                }),
                path_prefix: self.path_prefix.clone(),
            }),
            failure_mode_allow: self.allows_on_failure,
            with_request_body: Some(BufferSettings {
                max_request_bytes: self.max_body_bytes,
                allow_partial_message: true,
                pack_as_bytes: self.packs_as_bytes,
            }),
            transport_api_version: V3,
        };
        let typed_config = Some(Any::pack("envoy.extensions.filters.http.ext_authz.v3.ExtAuthz", &filter));
        HttpFilter { name: FILTER.into(), typed_config }
    }

    pub fn cluster(&self) -> XdsResource {
        let protocol = if self.is_grpc { Protocol::H2c } else { Protocol::Http1 };
        clusters::build(CLUSTER, std::slice::from_ref(&self.service), protocol)
    }
}

/// An entry of a route's `typed_per_filter_config` that turns the filter off.
pub fn disabled() -> MapEntry {
    let config = ExtAuthzPerRoute { disabled: Some(true) };
    let value = Any::pack("envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute", &config);
    MapEntry { key: FILTER.into(), value: Some(value) }
}
