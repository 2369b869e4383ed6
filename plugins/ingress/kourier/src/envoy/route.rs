//! `envoy.config.route.v3`.

use prost::Message;

use super::{
    core::HeaderValueOption,
    protobuf::{Duration, MapEntry},
};

#[derive(Message)]
pub struct RouteConfiguration {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub virtual_hosts: Vec<VirtualHost>,
    #[prost(bool, tag = "14")]
    pub ignore_port_in_host_matching: bool,
}

#[derive(Message)]
pub struct VirtualHost {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    pub domains: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub routes: Vec<Route>,
}

#[derive(Message)]
pub struct Route {
    #[prost(message, optional, tag = "1")]
    pub r#match: Option<RouteMatch>,
    #[prost(message, optional, tag = "2")]
    pub route: Option<RouteAction>,
    #[prost(message, optional, tag = "3")]
    pub redirect: Option<RedirectAction>,
    #[prost(message, repeated, tag = "9")]
    pub request_headers_to_add: Vec<HeaderValueOption>,
    #[prost(message, repeated, tag = "13")]
    pub typed_per_filter_config: Vec<MapEntry>,
}

#[derive(Message)]
pub struct RouteMatch {
    #[prost(string, optional, tag = "1")]
    pub prefix: Option<String>,
    #[prost(message, repeated, tag = "6")]
    pub headers: Vec<HeaderMatcher>,
}

#[derive(Message)]
pub struct HeaderMatcher {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "13")]
    pub string_match: Option<StringMatcher>,
}

/// Of `envoy.type.matcher.v3`.
#[derive(Message)]
pub struct StringMatcher {
    #[prost(string, optional, tag = "1")]
    pub exact: Option<String>,
}

#[derive(Message)]
pub struct RouteAction {
    #[prost(message, optional, tag = "3")]
    pub weighted_clusters: Option<WeightedCluster>,
    #[prost(string, optional, tag = "6")]
    pub host_rewrite_literal: Option<String>,
    #[prost(message, optional, tag = "8")]
    pub timeout: Option<Duration>,
    #[prost(message, optional, tag = "9")]
    pub retry_policy: Option<RetryPolicy>,
}

#[derive(Message)]
pub struct WeightedCluster {
    #[prost(message, repeated, tag = "1")]
    pub clusters: Vec<ClusterWeight>,
}

#[derive(Message)]
pub struct ClusterWeight {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub weight: Option<u32>,
    #[prost(message, repeated, tag = "4")]
    pub request_headers_to_add: Vec<HeaderValueOption>,
}

#[derive(Message)]
pub struct RetryPolicy {
    #[prost(string, tag = "1")]
    pub retry_on: String,
    #[prost(message, optional, tag = "2")]
    pub num_retries: Option<u32>,
}

#[derive(Message)]
pub struct RedirectAction {
    #[prost(bool, optional, tag = "4")]
    pub https_redirect: Option<bool>,
}
