//! `envoy.extensions`: the messages that go in an `Any`, with their parts.

use prost::Message;

use super::{
    core::{self, ConfigSource, GrpcService, HttpUri, SubstitutionFormatString},
    protobuf::{Any, Duration},
};

// Of the enum `ServerHeaderTransformation`.
pub const OVERWRITE: i32 = 0;
pub const PASS_THROUGH: i32 = 2;

/// Of the enum `TlsProtocol`.
pub const TLS_V1_2: i32 = 3;

#[derive(Message)]
pub struct HttpConnectionManager {
    #[prost(string, tag = "2")]
    pub stat_prefix: String,
    #[prost(message, optional, tag = "3")]
    pub rds: Option<Rds>,
    #[prost(message, repeated, tag = "5")]
    pub http_filters: Vec<HttpFilter>,
    #[prost(message, repeated, tag = "13")]
    pub access_log: Vec<AccessLog>,
    #[prost(message, optional, tag = "14")]
    pub use_remote_address: Option<bool>,
    #[prost(uint32, tag = "19")]
    pub xff_num_trusted_hops: u32,
    #[prost(message, repeated, tag = "23")]
    pub upgrade_configs: Vec<UpgradeConfig>,
    #[prost(message, optional, tag = "24")]
    pub stream_idle_timeout: Option<Duration>,
    #[prost(message, optional, tag = "29")]
    pub max_request_headers_kb: Option<u32>,
    #[prost(int32, tag = "34")]
    pub server_header_transformation: i32,
    #[prost(message, optional, tag = "35")]
    pub common_http_protocol_options: Option<core::HttpProtocolOptions>,
}

#[derive(Message)]
pub struct Rds {
    #[prost(message, optional, tag = "1")]
    pub config_source: Option<ConfigSource>,
    #[prost(string, tag = "2")]
    pub route_config_name: String,
}

#[derive(Message)]
pub struct HttpFilter {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "4")]
    pub typed_config: Option<Any>,
}

#[derive(Message)]
pub struct UpgradeConfig {
    #[prost(string, tag = "1")]
    pub upgrade_type: String,
}

/// Of `envoy.config.accesslog.v3`.
#[derive(Message)]
pub struct AccessLog {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "4")]
    pub typed_config: Option<Any>,
}

#[derive(Message)]
pub struct StdoutAccessLog {
    #[prost(message, optional, tag = "1")]
    pub log_format: Option<SubstitutionFormatString>,
}

/// Of `envoy.extensions.upstreams.http.v3`.
#[derive(Message)]
pub struct HttpProtocolOptions {
    #[prost(message, optional, tag = "1")]
    pub common_http_protocol_options: Option<core::HttpProtocolOptions>,
    #[prost(message, optional, tag = "3")]
    pub explicit_http_config: Option<ExplicitHttpConfig>,
}

#[derive(Message)]
pub struct ExplicitHttpConfig {
    #[prost(message, optional, tag = "1")]
    pub http_protocol_options: Option<()>,
    #[prost(message, optional, tag = "2")]
    pub http2_protocol_options: Option<()>,
}

#[derive(Message)]
pub struct DownstreamTlsContext {
    #[prost(message, optional, tag = "1")]
    pub common_tls_context: Option<CommonTlsContext>,
}

#[derive(Message)]
pub struct CommonTlsContext {
    #[prost(message, optional, tag = "1")]
    pub tls_params: Option<TlsParameters>,
    #[prost(string, repeated, tag = "4")]
    pub alpn_protocols: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    pub tls_certificate_sds_secret_configs: Vec<SdsSecretConfig>,
}

#[derive(Message)]
pub struct TlsParameters {
    #[prost(int32, tag = "1")]
    pub tls_minimum_protocol_version: i32,
    #[prost(string, repeated, tag = "3")]
    pub cipher_suites: Vec<String>,
}

#[derive(Message)]
pub struct SdsSecretConfig {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub sds_config: Option<ConfigSource>,
}

#[derive(Message)]
pub struct ExtAuthz {
    #[prost(message, optional, tag = "1")]
    pub grpc_service: Option<GrpcService>,
    #[prost(bool, tag = "2")]
    pub failure_mode_allow: bool,
    #[prost(message, optional, tag = "3")]
    pub http_service: Option<HttpService>,
    #[prost(message, optional, tag = "5")]
    pub with_request_body: Option<BufferSettings>,
    #[prost(int32, tag = "12")]
    pub transport_api_version: i32,
}

#[derive(Message)]
pub struct HttpService {
    #[prost(message, optional, tag = "1")]
    pub server_uri: Option<HttpUri>,
    #[prost(string, tag = "2")]
    pub path_prefix: String,
}

#[derive(Message)]
pub struct BufferSettings {
    #[prost(uint32, tag = "1")]
    pub max_request_bytes: u32,
    #[prost(bool, tag = "2")]
    pub allow_partial_message: bool,
    #[prost(bool, tag = "3")]
    pub pack_as_bytes: bool,
}

#[derive(Message)]
pub struct ExtAuthzPerRoute {
    #[prost(bool, optional, tag = "1")]
    pub disabled: Option<bool>,
}
