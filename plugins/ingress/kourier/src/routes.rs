//! The two route tables, one for each listener.

use std::time::Duration;

use ebb_ingress_kit::literal;
use ebb_sdk::{
    Entries,
    ingress::{Path, Rule, XdsResource},
};

use crate::{authorization, clusters, message::Message};

pub fn name(is_secure: bool) -> &'static str {
    if is_secure { "external_tls_services" } else { "external_services" }
}

pub fn table(is_secure: bool, rules: &[&Rule]) -> XdsResource {
    let hosts = rules.iter().map(|rule| {
        let routes = rule.paths.iter().flat_map(|path| routes(path, is_secure));
        Message::new().texts(1, rule.hosts.first()).texts(2, &rule.hosts).each(3, routes) // name, domains, routes
    });
    Message::new()
        .number(14, true) // ignore_port_in_host_matching
        .resource("config.route.v3.RouteConfiguration", name(is_secure), Message::new().each(2, hosts))
}

fn routes(path: &Path, is_secure: bool) -> Vec<Message> {
    // name, string_match.exact
    let header = |name: &str, value: &str| Message::new().text(1, name).message(13, Message::new().text(1, value));
    let headers = path.match_headers.iter().map(|(name, value)| header(name, value));
    let matches = Message::new().text(1, &path.prefix).each(6, headers); // prefix, headers

    let splits = path.splits.iter().map(|split| {
        // name, weight, request_headers_to_add
        Message::new().text(1, &clusters::name(split)).wrapped(2, split.percent).each(4, set(&split.set_headers))
    });
    let action = Message::new()
        .message(3, Message::new().each(1, splits)) // weighted_clusters
        .texts(6, &path.rewrite_host) // host_rewrite_literal
        .duration(8, Duration::ZERO) // timeout
        .message(9, Message::new().text(1, "connect-failure,refused-stream").wrapped(2, 2_u8)); // retry_policy
    let is_challenge = path.prefix.starts_with("/.well-known/acme-challenge/");
    let forward = Message::new()
        .message(1, matches.clone()) // match
        .message(2, action) // route
        .each(9, set(&path.set_headers)) // request_headers_to_add
        .each(13, is_challenge.then(authorization::exemption)); // typed_per_filter_config
    if is_secure || !path.redirect_to_https {
        return vec![forward];
    }
    // Envoy sets this header itself, unless a trusted hop has.
    let plain = matches.message(6, header("x-forwarded-proto", "http"));
    vec![Message::new().message(1, plain).message(3, Message::new().number(4, true)), forward] // redirect.https_redirect
}

fn set(headers: &Entries) -> impl Iterator<Item = Message> {
    headers.iter().map(|(name, value)| {
        let header = Message::new().text(1, name).text(2, &literal(value));
        // header, append_action: OVERWRITE_IF_EXISTS_OR_ADD, keep_empty_value
        Message::new().message(1, header).number(3, 2_u8).number(4, true)
    })
}
