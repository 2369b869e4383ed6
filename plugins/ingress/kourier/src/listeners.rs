//! The listeners for HTTP and HTTPS.

use ebb_sdk::{
    ObjectName,
    ingress::{Tls, XdsResource},
};

use crate::{
    authorization::Authorization,
    config::Config,
    message::{Message, address, same_stream},
    routes,
};

const LISTENER: &str = "config.listener.v3.Listener";

pub fn secret_name(secret: &ObjectName) -> String {
    format!("{}/{}", secret.namespace, secret.name)
}

pub fn plain(config: &Config) -> XdsResource {
    let chain = Message::new().message(3, manager(config, false)); // filters
    listener(config, 8080).message(3, chain).resource(LISTENER, "listener_8080", Message::new()) // filter_chains
}

pub fn secure(config: &Config, certificates: &[Tls]) -> XdsResource {
    // filter_chain_match.server_names
    let chains =
        certificates.iter().map(|tls| tls_chain(config, &tls.secret).message(1, Message::new().texts(11, &tls.hosts)));
    listener(config, 8443)
        .message(9, listener_filter("tls_inspector", "TlsInspector")) // listener_filters
        .each(25, config.default_secret.iter().map(|secret| tls_chain(config, secret))) // default_filter_chain
        .resource(LISTENER, "listener_8443", Message::new().each(3, chains))
}

fn listener(config: &Config, port: u16) -> Message {
    let mut addresses = config.addresses.iter().map(|one| address(&one.to_string(), port));
    Message::new()
        .each(2, addresses.next()) // address
        .each(33, addresses.map(|more| Message::new().message(1, more))) // additional_addresses
        .each(9, config.proxy_protocol.then(|| listener_filter("proxy_protocol", "ProxyProtocol"))) // listener_filters
}

fn listener_filter(name: &str, kind: &str) -> Message {
    Message::new().extension(
        &format!("envoy.filters.listener.{name}"),
        3,
        &format!("extensions.filters.listener.{name}.v3.{kind}"),
    )
}

fn tls_chain(config: &Config, secret: &ObjectName) -> Message {
    let context = Message::new()
        .message(1, Message::new().number(1, 3_u8).texts(3, &config.cipher_suites)) // tls_params: at least 1.2, cipher_suites
        .texts(4, ["h2", "http/1.1"]) // alpn_protocols
        .message(6, Message::new().text(1, &secret_name(secret)).message(2, same_stream())); // the secret, over SDS
    let socket = Message::new().message(1, context); // common_tls_context
    let socket =
        socket.extension("envoy.transport_sockets.tls", 3, "extensions.transport_sockets.tls.v3.DownstreamTlsContext");
    Message::new().message(3, manager(config, true)).message(6, socket) // filters, transport_socket
}

fn manager(config: &Config, is_secure: bool) -> Message {
    let router = Message::new().extension("envoy.filters.http.router", 4, "extensions.filters.http.router.v3.Router");
    let log = config.logs_requests.then(|| {
        // log_format.text_format_source.inline_string
        let format =
            config.log_template.iter().map(|template| Message::new().message(5, Message::new().text(3, template)));
        Message::new().each(1, format).extension(
            "envoy.access_loggers.stdout",
            4,
            "extensions.access_loggers.stream.v3.StdoutAccessLog",
        )
    });
    Message::new()
        .text(2, if is_secure { "ingress_https" } else { "ingress_http" }) // stat_prefix
        .message(3, Message::new().message(1, same_stream()).text(2, routes::name(is_secure))) // rds
        .each(5, config.authorization.iter().map(Authorization::filter).chain([router])) // http_filters
        .each(13, log) // access_log
        .wrapped(14, config.uses_remote_address) // use_remote_address
        .number(19, config.trusted_hops) // xff_num_trusted_hops
        .message(23, Message::new().text(1, "websocket")) // upgrade_configs
        .duration(24, config.idle_timeout) // stream_idle_timeout
        .wrapped(29, crate::clusters::MAX_HEAD_KIB) // max_request_headers_kb
        .message(35, crate::clusters::header_limits()) // common_http_protocol_options
        .number(34, if config.hides_server_header { 2_u8 } else { 0 }) // server_header_transformation: PASS_THROUGH
        .extension(
            "envoy.filters.network.http_connection_manager",
            4,
            "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        )
}
