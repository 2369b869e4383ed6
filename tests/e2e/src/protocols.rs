//! What the proxy carries besides plain requests.

use anyhow::Context;
use ebb_e2e_macros::e2e;
use futures::{SinkExt, StreamExt};
use http::Request;
use http_body_util::{BodyExt, Empty};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::harness::{App, HttpClient, Test, block_on, eventually};

pub fn h2c_app(name: &str) -> App {
    App::named(name).container("ports", json!([{"name": "h2c", "containerPort": 8080}]))
}

#[track_caller]
fn get_over_h2c(client: &HttpClient) -> Value {
    block_on(async {
        let response = client.connect_h2c().await?.send_request(Request::get(client.url()).body(Empty::new())?).await?;
        let status = response.status();
        let body = response.collect().await?.to_bytes();
        serde_json::from_slice(&body).with_context(|| format!("{status}: {body:?}"))
    })
    .expect("a report over h2c")
}

#[e2e]
fn port_name_chooses_the_apps_protocol_whatever_the_clients() {
    let test = Test::start();
    for (app, protocol) in [(h2c_app("two"), "HTTP/2.0"), (App::named("one"), "HTTP/1.1")] {
        let client = test.deploy(&app);
        assert_eq!(get_over_h2c(&client)["protocol"], protocol, "from an h2c client");
        assert_eq!(client.get("/")["protocol"], protocol, "from an HTTP/1.1 client");
    }
}

#[e2e]
fn grpc_calls_errors_and_streams_pass() {
    let test = Test::start();
    check_grpc(&test.deploy(&h2c_app("app").pods(1)));
}

pub fn check_grpc(client: &HttpClient) {
    let about = |service: &str| HealthCheckRequest { service: service.into() };
    let (_health, mut updates) = block_on(async {
        let endpoint = Endpoint::from_shared(format!("http://{}", client.gateway))?;
        let mut health = HealthClient::new(endpoint.origin(client.url().parse()?).connect().await?);

        let response = health.check(about("")).await?;
        // A successful call's status travels in the trailers, which tonic adds to the metadata.
        assert_eq!(response.metadata().get("grpc-status").context("no trailers")?, "0");
        assert_eq!(response.get_ref().status(), ServingStatus::Serving);
        assert_eq!(health.check(about("unknown")).await.expect_err("a refusal").code(), Code::NotFound);

        let updates = health.watch(about("")).await?.into_inner();
        Ok((health, updates))
    })
    .expect("a stream of updates");

    let mut next = || {
        block_on(async { Ok(updates.message().await?.context("the stream ended")?.status()) })
            .expect("a stream of updates")
    };
    assert_eq!(next(), ServingStatus::Serving);
    client.get("/ready/off");
    assert_eq!(next(), ServingStatus::NotServing);
}

#[e2e]
fn websocket_messages_pass_both_ways() {
    let test = Test::start();
    check_websocket(&test.deploy(&App::named("app")));
}

/// Exchanges some messages, and after `then` waits for the other side to end the connection.
fn until_websocket_ends(client: &HttpClient, messages: usize, then: impl FnOnce()) {
    let open = || {
        block_on(async {
            let url = format!("ws://{}/websocket", client.host);
            let (mut socket, _) = tokio_tungstenite::client_async(url, client.connect().await?).await?;
            for _ in 0..messages {
                socket.send(Message::text("hello")).await?;
                socket.next().await.context("the socket closed")??;
            }
            Ok(socket)
        })
    };
    // On a busy machine, a short timeout may end it before it has gone silent.
    let mut socket = eventually("a WebSocket is open", open);
    then();
    block_on(async { Ok(socket.next().await) }).expect("the WebSocket to end");
}

#[e2e]
fn silent_websocket_meets_the_timeouts() {
    let test = Test::start();
    for (name, field, messages) in [("start", "responseStartTimeoutSeconds", 0), ("idle", "idleTimeoutSeconds", 1)] {
        until_websocket_ends(&test.deploy(&App::named(name).pods(1).spec(field, 3)), messages, || {});
    }
}

#[e2e]
fn websocket_does_not_hold_back_the_apps_sigterm() {
    let test = Test::start();
    // The app quits on SIGTERM, and nothing else would end the socket for five minutes.
    until_websocket_ends(&test.deploy(&App::named("app").pods(1)), 1, || drop(test.kubectl("delete ksvc app").run()));
}

pub fn check_websocket(client: &HttpClient) {
    block_on(async {
        let url = format!("ws://{}/websocket", client.host);
        let (mut socket, _) = tokio_tungstenite::client_async(url, client.connect().await?).await?;
        for message in [Message::text("hello"), Message::binary(vec![7; 200_000])] {
            socket.send(message.clone()).await?;
            assert!(socket.next().await.context("the socket closed")?? == message, "another message came back");
        }
        socket.close(None).await?;
        assert!(socket.next().await.context("the close was not answered")??.is_close());
        Ok(())
    })
    .expect("a WebSocket that echoes");
}

#[e2e]
fn bodies_stream_both_ways() {
    let test = Test::start();
    let large: Vec<u8> = (0..=250).cycle().take(4 << 20).collect();
    for app in [App::named("one"), h2c_app("two")] {
        let mut echo = test.deploy(&app).open_echo();
        echo.exchange(b"first");
        echo.exchange(&large);
        echo.exchange(b"last");
        echo.finish();
    }
}
