//! Has an outside service authorize each request: the `extauthz-*` keys.

use std::time::Duration;

use ebb_ingress_kit::Settings;
use ebb_sdk::ingress::{Endpoint, Protocol, XdsResource};

use crate::{clusters, message::Message};

pub const FILTER: &str = "envoy.filters.http.ext_authz";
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

    pub fn filter(&self) -> Message {
        let service = if self.is_grpc {
            // grpc_service: envoy_grpc.cluster_name, timeout
            Message::new()
                .message(1, Message::new().message(1, Message::new().text(1, CLUSTER)).duration(3, self.timeout))
        } else {
            let url = format!("http://{}:{}", self.service.host, self.service.port);
            let server = Message::new().text(1, &url).text(2, CLUSTER).duration(3, self.timeout); // uri, cluster, timeout
            Message::new().message(3, Message::new().message(1, server).text(2, &self.path_prefix)) // http_service
        };
        // max_request_bytes, allow_partial_message, pack_as_bytes
        let body = Message::new().number(1, self.max_body_bytes).number(2, true).number(3, self.packs_as_bytes);
        service
            .number(2, self.allows_on_failure) // failure_mode_allow
            .message(5, body) // with_request_body
            .number(12, 2_u8) // transport_api_version: V3
            .extension(FILTER, 4, "extensions.filters.http.ext_authz.v3.ExtAuthz")
    }
}

pub fn cluster(authorization: &Authorization) -> XdsResource {
    let protocol = if authorization.is_grpc { Protocol::H2c } else { Protocol::Http1 };
    clusters::build(CLUSTER, std::slice::from_ref(&authorization.service), protocol)
}

/// An entry of a route's `typed_per_filter_config` that turns the filter off.
pub fn exemption() -> Message {
    let disabled = Message::new().number(1, true).any("extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute");
    Message::new().text(1, FILTER).message(2, disabled)
}
