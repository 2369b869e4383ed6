//! Probes of a mock gateway on the loopback interface.

use std::{convert::Infallible, sync::Arc};

use ebb_api::{SYSTEM_NAMESPACE, ingress::HASH_HEADER};
use ebb_testing::FakeApi;
use http::{Request, Response};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::fixture::{Controller, generated, put_gateway};

#[derive(Default)]
struct MockGateway {
    status: u16,
    hash: Option<&'static str>,
    /// The host, the path and the hash header of each request.
    requests: Vec<String>,
}

/// A KIngress `app` of the class `kourier`, which the proxy serves.
async fn start(status: u16) -> (Controller, Arc<Mutex<MockGateway>>) {
    let (api, listener) = (FakeApi::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    put_gateway(&api, SYSTEM_NAMESPACE, "kourier", &listener.local_addr().unwrap().to_string(), true);
    let mut ingress = generated("app", "kourier", "app.example.com");
    // So that the first status is not held back.
    ingress["status"] = json!({});
    api.put(ingress);

    let (mut controller, mock) =
        (Controller::leader(&api).await, Arc::new(Mutex::new(MockGateway { status, ..Default::default() })));
    let shared = mock.clone();
    let respond = service_fn(move |request: Request<_>| {
        let (mut mock, header) = (shared.lock(), |name| request.headers()[name].to_str().unwrap());
        mock.requests.push(format!("{}{} {}", header("host"), request.uri(), header(HASH_HEADER)));
        let response =
            mock.hash.into_iter().fold(Response::builder(), |response, hash| response.header(HASH_HEADER, hash));
        std::future::ready(Ok::<_, Infallible>(response.status(mock.status).body(String::new()).unwrap()))
    });
    controller.tasks.spawn("the mock gateway", async move {
        loop {
            let (stream, _) = ebb_net::accept(&listener).await;
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), respond.clone()));
        }
    });
    controller.proxy_serves("app").await;
    (controller, mock)
}

#[tokio::test]
async fn a_kingress_is_ready_once_its_gateway_serves_the_current_version() {
    let (controller, mock) = start(404).await;
    controller.until(|| controller.is("app", "Unknown ProbeFailed", "got 404 Not Found")).await;
    *mock.lock() = MockGateway { status: 200, hash: Some("earlier"), requests: vec![] };
    controller.until(|| controller.is("app", "Unknown ProbeFailed", "reached an earlier version")).await;
    // Such as a demand to log in.
    mock.lock().status = 401;
    controller.until(|| controller.is("app", "True", "")).await;
    assert_eq!(mock.lock().requests[0], "app.example.com/healthz override");
}

#[tokio::test]
async fn a_change_of_settings_is_probed() {
    let (controller, mock) = start(200).await;
    let version = || controller.status("app")["annotations"]["ebb.dev/proved"].clone();
    controller.until(|| controller.is("app", "True", "")).await;
    let first = version();

    mock.lock().status = 503;
    controller.configure("config-kourier", "disable-envoy-server-header", "true").await;
    controller.until(|| controller.is("app", "Unknown", "")).await;
    assert_eq!(version(), Value::Null);
    mock.lock().status = 200;
    controller.until(|| controller.is("app", "True", "")).await;
    assert!(version().is_string() && version() != first);
}
