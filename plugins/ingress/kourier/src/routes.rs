//! The two route tables, one for each listener.

use std::time::Duration;

use ebb_ingress_kit::escape_header_value;
use ebb_sdk::{
    Entries,
    ingress::{Path, Rule, XdsResource},
};

use crate::{
    authorization, clusters,
    envoy::{
        core::{HeaderValue, HeaderValueOption, OVERWRITE_IF_EXISTS_OR_ADD},
        route::{
            ClusterWeight, HeaderMatcher, RedirectAction, RetryPolicy, Route, RouteAction, RouteConfiguration,
            RouteMatch, StringMatcher, VirtualHost, WeightedCluster,
        },
    },
    resource::resource,
};

pub fn name(is_https: bool) -> &'static str {
    if is_https { "external_tls_services" } else { "external_services" }
}

pub fn table(is_https: bool, rules: &[&Rule]) -> XdsResource {
    let virtual_hosts = Vec::from_iter(rules.iter().map(|rule| {
        let routes = rule.paths.iter().flat_map(|path| {
            (path.redirect_to_https && !is_https).then(|| redirect(path)).into_iter().chain([forward(path)])
        });
        VirtualHost {
            name: rule.hosts.first().cloned().unwrap_or_default(),
            domains: rule.hosts.clone(),
            routes: routes.collect(),
        }
    }));
    let base = RouteConfiguration {
        name: name(is_https).into(),
        virtual_hosts: Vec::new(),
        ignore_port_in_host_matching: true,
    };
    let addition = RouteConfiguration { virtual_hosts, ..RouteConfiguration::default() };
    resource("envoy.config.route.v3.RouteConfiguration", &base.name, &base, &addition)
}

fn forward(path: &Path) -> Route {
    let clusters = Vec::from_iter(path.splits.iter().map(|split| ClusterWeight {
        name: clusters::name(split),
        weight: Some(split.percent.into()),
        request_headers_to_add: set_headers(&split.set_headers),
    }));
    let is_challenge = path.prefix.starts_with("/.well-known/acme-challenge/");
    Route {
        r#match: Some(route_match(path)),
        route: Some(RouteAction {
            weighted_clusters: Some(WeightedCluster { clusters }),
            host_rewrite_literal: path.rewrite_host.clone(),
            // Zero turns off Envoy's default of 15 seconds.
            timeout: Some(Duration::ZERO.into()),
            // Only requests that never reached a backend are retried.
            retry_policy: Some(RetryPolicy { retry_on: "connect-failure,refused-stream".into(), num_retries: Some(2) }),
        }),
        redirect: None,
        request_headers_to_add: set_headers(&path.set_headers),
        typed_per_filter_config: is_challenge.then(authorization::disabled).into_iter().collect(),
    }
}

fn redirect(path: &Path) -> Route {
    let mut matcher = route_match(path);
    // Envoy sets this header itself, unless a trusted hop has.
    matcher.headers.push(exact_header("x-forwarded-proto", "http"));
    Route { r#match: Some(matcher), redirect: Some(RedirectAction { https_redirect: Some(true) }), ..Route::default() }
}

fn route_match(path: &Path) -> RouteMatch {
    let headers = path.match_headers.iter().map(|(name, value)| exact_header(name, value)).collect();
    RouteMatch { prefix: Some(path.prefix.clone()), headers }
}

fn exact_header(name: &str, value: &str) -> HeaderMatcher {
    HeaderMatcher { name: name.into(), string_match: Some(StringMatcher { exact: Some(value.into()) }) }
}

fn set_headers(headers: &Entries) -> Vec<HeaderValueOption> {
    Vec::from_iter(headers.iter().map(|(name, value)| HeaderValueOption {
        header: Some(HeaderValue { key: name.clone(), value: escape_header_value(value) }),
        append_action: OVERWRITE_IF_EXISTS_OR_ADD,
        keep_empty_value: true,
    }))
}
