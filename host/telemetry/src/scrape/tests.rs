//! Who may scrape, against an API server in the process. The cluster tests cover a real one, and Prometheus.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{Json, Router, body::Body, extract::Request, http::StatusCode, routing::post};
use ebb_api::SYSTEM_NAMESPACE;
use ebb_testing::FakeApi;
use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use super::{
    access::{Access, Refusal},
    certificate::SECRET,
    limits::{REVIEWS_IN_ALL, REVIEWS_PER_ADDRESS, WINDOW},
};

/// A token `user:NAME` is NAME's.
#[derive(Default)]
struct Reviews {
    readers: Vec<&'static str>,
    is_down: bool,
    of_tokens: usize,
    of_access: usize,
}

fn reviews() -> (Router, Arc<Mutex<Reviews>>) {
    let state = Arc::new(Mutex::new(Reviews { readers: vec!["prometheus"], ..Reviews::default() }));
    let (of_tokens, of_access) = (state.clone(), state.clone());
    let review_token = async move |Json(mut review): Json<Value>| {
        of_tokens.lock().of_tokens += 1;
        review["status"] = match review["spec"]["token"].as_str().unwrap().strip_prefix("user:") {
            Some(name) => json!({"authenticated": true, "user": {"username": name, "groups": ["staff"]}}),
            None => json!({"user": {}, "error": "invalid bearer token"}),
        };
        if of_tokens.lock().is_down { Err(StatusCode::INTERNAL_SERVER_ERROR) } else { Ok(Json(review)) }
    };
    let review_access = async move |Json(mut review): Json<Value>| {
        let (mut state, spec) = (of_access.lock(), &review["spec"]);
        assert_eq!(spec["nonResourceAttributes"], json!({"path": "/metrics", "verb": "get"}));
        assert_eq!(spec["groups"], json!(["staff"]));
        state.of_access += 1;
        review["status"] = json!({"allowed": state.readers.iter().any(|reader| spec["user"] == *reader)});
        Json(review)
    };
    let router = Router::new()
        .route("/apis/authentication.k8s.io/v1/tokenreviews", post(review_token))
        .route("/apis/authorization.k8s.io/v1/subjectaccessreviews", post(review_access));
    (router, state)
}

fn access() -> (Access, Arc<Mutex<Reviews>>) {
    let (router, state) = reviews();
    (Access::new(Client::new(router, "default")), state)
}

fn caller(number: usize) -> IpAddr {
    IpAddr::from([10, 0, 0, number as u8])
}

#[tokio::test(start_paused = true)]
async fn answers_are_cached_and_a_change_of_rights_applies_when_they_end() {
    let (access, state) = access();
    let forbidden = |name: &str| Err(Refusal::Forbidden(name.into()));
    let check_all = async || {
        let mut results = Vec::new();
        for token in ["user:prometheus", "user:tenant", "junk"] {
            results.push(access.check(caller(1), token).await);
        }
        let state = state.lock();
        (results, state.of_tokens, state.of_access)
    };
    let at_first = || vec![Ok(()), forbidden("tenant"), Err(Refusal::InvalidToken)];
    assert_eq!(check_all().await, (at_first(), 3, 2));

    state.lock().readers = vec!["tenant"];
    let both = || vec![Ok(()), Ok(()), Err(Refusal::InvalidToken)];
    let swapped = vec![forbidden("prometheus"), Ok(()), Err(Refusal::InvalidToken)];
    for (seconds, expected) in
        [(29, (at_first(), 3, 2)), (1, (both(), 3, 3)), (30, (both(), 6, 3)), (240, (swapped, 9, 4))]
    {
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(check_all().await, expected, "after {seconds} more seconds");
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_gets_in_without_an_answer_and_a_failure_is_not_remembered() {
    let (access, state) = access();
    state.lock().is_down = true;
    assert_eq!(access.check(caller(1), "user:prometheus").await, Err(Refusal::NoAnswer));
    state.lock().is_down = false;
    assert_eq!(access.check(caller(1), "user:prometheus").await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn junk_tokens_cause_few_reviews_and_lock_no_reader_out() {
    let (access, state) = access();
    for number in 0..1000 {
        access.check(caller(1), &format!("junk-{number}")).await.unwrap_err();
    }
    assert_eq!(state.lock().of_tokens, REVIEWS_PER_ADDRESS);
    assert_eq!(access.check(caller(2), "user:prometheus").await, Ok(()));

    sleep(Duration::from_secs(400)).await;
    state.lock().of_tokens = 0;
    for number in 0..1000 {
        access.check(caller(number), &format!("junk-{number}")).await.unwrap_err();
    }
    assert_eq!(state.lock().of_tokens, REVIEWS_IN_ALL);
    assert_eq!(access.check(caller(2), "user:prometheus").await, Ok(()));
    assert_eq!(access.check(caller(2), "user:tenant").await, Err(Refusal::TooManyTokens));
    sleep(WINDOW).await;
    assert_eq!(access.check(caller(2), "user:tenant").await, Err(Refusal::Forbidden("tenant".into())));
}

const HOST: &str = "ebb-metrics.knative-serving.svc";

/// Stores a new certificate, and returns a client that trusts only that one.
fn issue(api: &FakeApi, listener: std::net::SocketAddr) -> reqwest::Client {
    let issued = rcgen::generate_simple_self_signed([HOST.into()]).unwrap();
    let [certificate, key] = [issued.cert.pem(), issued.signing_key.serialize_pem()].map(|pem| ByteString(pem.into()));
    let (metadata, data) =
        (json!({"namespace": SYSTEM_NAMESPACE, "name": SECRET}), json!({"tls.crt": certificate, "tls.key": key}));
    api.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    let root = reqwest::Certificate::from_der(issued.cert.der()).unwrap();
    reqwest::Client::builder().no_proxy().resolve(HOST, listener).tls_certs_only([root]).build().unwrap()
}

#[tokio::test]
async fn the_server_asks_for_a_token_and_follows_its_secret() {
    let (api, listener) = (FakeApi::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (address, store) = (listener.local_addr().unwrap(), api.client());
    let router = reviews().0.fallback(async move |request: Request| {
        store.send(request.map(|_| kube::client::Body::empty())).await.unwrap().map(Body::new)
    });
    tokio::spawn(super::serve_https(listener, Client::new(router, "default"), Arc::default()).unwrap());
    let url = format!("https://{HOST}:{}/metrics", address.port());
    let scrape = async |client: &reqwest::Client, authorization: &str| {
        let response =
            client.get(&url).header("authorization", authorization).header("connection", "close").send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.text().await?.contains("ebb_build_info")))
    };
    let until_served = async |client: &reqwest::Client| {
        let retry = async {
            while scrape(client, "").await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), retry).await.expect("the certificate to be served");
    };

    let early = scrape(&issue(&FakeApi::new(), address), "").await.unwrap_err();
    assert!(matches!(ebb_net::client::tls_error(&early), Some(rustls::Error::AlertReceived(_))), "{early:?}");

    let first = issue(&api, address);
    until_served(&first).await;
    for (authorization, status) in [
        ("Bearer user:prometheus", 200),
        ("bearer user:prometheus", 200),
        ("Bearer user:tenant", 403),
        ("Bearer junk", 401),
        ("Basic user:prometheus", 401),
        ("", 401),
    ] {
        assert_eq!(scrape(&first, authorization).await.unwrap(), (status, status == 200), "{authorization}");
    }

    let request = first.get(&url).bearer_auth("user:prometheus").header("accept-encoding", "br, gzip");
    let compressed = request.send().await.unwrap();
    assert_eq!(compressed.headers()["content-encoding"], "gzip");
    let text = std::io::read_to_string(GzDecoder::new(&compressed.bytes().await.unwrap()[..])).unwrap();
    assert!(text.contains("ebb_build_info") && text.ends_with("# EOF\n"), "{text}");

    let renewed = issue(&api, address);
    until_served(&renewed).await;
    assert_eq!(scrape(&renewed, "Bearer user:prometheus").await.unwrap(), (200, true));
}
