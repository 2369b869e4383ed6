//! Every request here goes to a listener that the test starts on loopback. Other addresses are only judged.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    extract::RawQuery,
    http::{HeaderMap, Uri},
    response::Redirect,
    routing::get,
    serve::ListenerExt,
};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Method, Proxy, Request};
use tokio::net::TcpListener;

use super::*;

fn allowing(networks: &[&str]) -> Guard {
    Guard { allowed: networks.iter().map(|network| network.parse().unwrap()).collect(), ..Guard::default() }
}

#[test]
fn special_addresses_are_refused_in_every_form() {
    for (address, reason) in [
        ("127.0.0.1", Some("loopback")),
        ("127.8.9.10", Some("loopback")),
        ("::1", Some("loopback")),
        ("::ffff:127.0.0.1", Some("loopback")),
        ("::127.0.0.1", Some("loopback")),
        ("0.0.0.0", Some("unspecified")),
        ("::", Some("unspecified")),
        ("::ffff:0.0.0.0", Some("unspecified")),
        ("169.254.169.254", Some("link-local")),
        ("::ffff:169.254.169.254", Some("link-local")),
        ("64:ff9b::169.254.169.254", Some("link-local")),
        ("fe80::1", Some("link-local")),
        ("febf::1", Some("link-local")),
        ("fd00:ec2::254", Some("metadata")),
        ("fd20:ce::254", Some("metadata")),
        ("10.0.0.1", None),
        ("169.255.0.1", None),
        ("::ffff:192.0.2.1", None),
        ("64:ff9b::192.0.2.1", None),
        ("fd00::1", None),
        ("2001:db8::1", None),
    ] {
        let refusal = Guard::default().check(address.parse().unwrap(), false).err().map(|error| error.to_string());
        assert_eq!(refusal.is_some(), reason.is_some(), "{address}");
        assert!(refusal.unwrap_or_default().contains(reason.unwrap_or_default()), "{address}");
    }
}

#[test]
fn an_exception_covers_only_what_it_names() {
    let passes = |guard: &Guard, address: &str, is_https| guard.check(address.parse().unwrap(), is_https).is_ok();
    let listed = allowing(&["169.254.1.0/24", "10.1.0.0/16"]);
    assert!(passes(&listed, "169.254.1.7", true) && passes(&listed, "::ffff:169.254.1.7", true));
    assert!(!passes(&listed, "169.254.2.7", true) && !passes(&listed, "127.0.0.1", true));

    let own_machine = Guard { allows_loopback: true, ..Guard::default() };
    assert!(passes(&own_machine, "::1", true) && !passes(&own_machine, "169.254.1.7", true));

    assert!(passes(&Guard::unrestricted(), "169.254.1.7", false) && passes(&Guard::unrestricted(), "::1", false));

    let strict = Guard { requires_https: true, ..listed };
    assert!(passes(&strict, "10.1.0.1", false) && passes(&strict, "10.2.0.1", true));
    assert!(!passes(&strict, "10.2.0.1", false));
}

struct Server {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// `/to?URL` redirects, and `/` answers with the request's target and its `Authorization`.
    async fn start(ip: &str) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = server.connections.clone();
        let listener = listener.tap_io(move |_| _ = connections.fetch_add(1, Ordering::SeqCst));
        let echo = async |uri: Uri, headers: HeaderMap| format!("{uri} {:?}", headers.get("authorization"));
        let router = Router::new()
            .route("/", get(echo))
            .route("/to", get(async |RawQuery(target): RawQuery| Redirect::temporary(&target.unwrap())))
            .route("/loop", get(async || Redirect::to("/loop")));
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    fn url(&self, host: &str) -> String {
        format!("http://{host}:{}/", self.address.port())
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn direct(guard: Guard) -> GuardedClient {
    crate::tls::provider();
    let mut client = GuardedClient::new(guard, builder);
    client.proxies = Matcher::builder().build();
    client
}

async fn fetch(client: &GuardedClient, url: &str) -> Result<String, SendError> {
    let mut request = Request::new(Method::GET, url.parse().unwrap());
    request.headers_mut().insert("authorization", "login".parse().unwrap());
    Ok(client.send(request).await?.text().await?)
}

#[tokio::test]
async fn loopback_is_reached_only_if_allowed_however_it_is_spelled() {
    let server = Server::start("127.0.0.1").await;
    let hosts = ["127.0.0.1", "localhost", "2130706433", "0x7f.1"];
    let (refusing, allowing) = (direct(Guard::default()), direct(allowing(&["127.0.0.1/32"])));
    for host in hosts.into_iter().chain(["[::ffff:127.0.0.1]"]) {
        for url in [server.url(host), server.url(host).replace("http", "https")] {
            assert!(matches!(fetch(&refusing, &url).await, Err(SendError::Refused(_))), "{url}");
        }
    }
    assert_eq!(server.connections(), 0);
    for host in hosts {
        assert_eq!(fetch(&allowing, &server.url(host)).await.unwrap(), r#"/ Some("login")"#, "{host}");
    }
}

#[tokio::test]
async fn each_redirect_is_judged_and_takes_no_login_to_another_server() {
    let (first, second) = (Server::start("127.0.0.2").await, Server::start("127.0.0.1").await);
    let via_first = |target: &str| format!("{}to?{target}", first.url("127.0.0.2"));
    let (narrow, wide) = (direct(allowing(&["127.0.0.2/32"])), direct(allowing(&["127.0.0.0/8"])));
    for host in ["127.0.0.1", "localhost"] {
        let refused = fetch(&narrow, &via_first(&via_first(&second.url(host)))).await;
        assert!(matches!(refused, Err(SendError::Refused(_))), "{host}");
    }
    assert_eq!(second.connections(), 0);
    assert_eq!(fetch(&wide, &via_first(&second.url("localhost"))).await.unwrap(), "/ None");
    assert_eq!(fetch(&narrow, &via_first("/")).await.unwrap(), r#"/ Some("login")"#);
    let endless = fetch(&narrow, &format!("{}loop", first.url("127.0.0.2"))).await;
    assert!(matches!(endless, Err(SendError::TooManyRedirects)));
}

#[tokio::test]
async fn a_proxy_may_be_on_loopback_but_is_not_asked_for_a_refused_address() {
    crate::tls::provider();
    let (proxy, server) = (Server::start("127.0.0.1").await, Server::start("127.0.0.1").await);
    let proxied = |guard, exceptions: &str| {
        let url = proxy.url("localhost");
        let proxies = Matcher::builder().all(url.clone()).no(exceptions).build();
        let mut client = GuardedClient::new(guard, move || Ok(builder()?.proxy(Proxy::all(&url)?)));
        client.proxies = proxies;
        client
    };
    for (host, exceptions) in [("127.0.0.1", ""), ("localhost", ""), ("localhost", "localhost")] {
        let refused = fetch(&proxied(Guard::default(), exceptions), &server.url(host)).await;
        assert!(matches!(refused, Err(SendError::Refused(_))), "{host} {exceptions}");
    }
    assert_eq!(proxy.connections(), 0);

    // The proxy's own address is not allowed, and it answers in place of the target.
    let target = Server::start("127.0.0.2").await.url("127.0.0.2");
    let answer = fetch(&proxied(allowing(&["127.0.0.2/32"]), ""), &target).await.unwrap();
    assert!(answer.starts_with(&target), "{answer}");
    assert_eq!((proxy.connections(), server.connections()), (1, 0));
}
