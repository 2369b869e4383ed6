//! Responses that cannot be finished, and clients that do not take them.

use bytes::Bytes;
use h2::Reason;
use http::Response;
use http_body_util::BodyExt;

use super::*;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const PART: &str = "4\r\npart\r\n";

async fn begin(fixture: &Fixture, response: &str) -> RawConnection {
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(response).await;
    app
}

#[tokio::test]
async fn timeout_aborts_a_body_that_has_begun_and_adds_nothing() {
    for field in ["timeoutSeconds", "idleTimeoutSeconds"] {
        let fixture = Fixture::new(json!({field: 2})).await;
        let mut client = fixture.send(GET).await;
        let _app = begin(&fixture, &[CHUNKED, PART].concat()).await;
        client.head().await;
        assert_eq!(client.rest().await.0, PART);
    }
}

#[tokio::test]
async fn timeout_ends_a_response_that_has_only_its_head_cleanly() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 2})).await;
    let mut client = fixture.send(GET).await;
    let _app = begin(&fixture, CHUNKED).await;
    assert!(client.head().await.starts_with("HTTP/1.1 200"));
    assert_eq!(client.head().await, "0\r\n\r\n");
}

#[tokio::test]
async fn http10_client_gets_a_reset_for_a_cut_body_and_a_normal_close_for_a_whole_one() {
    let fixture = Fixture::new(json!({})).await;
    for (end, is_whole) in [("", false), ("0\r\n\r\n", true)] {
        let mut client = fixture.send("GET / HTTP/1.0\r\nhost: app.test\r\n\r\n").await;
        let mut app = begin(&fixture, &[CHUNKED, PART].concat()).await;
        client.until("part").await;
        app.write(end).await;
        drop(app);
        assert_eq!(client.rest().await, (String::new(), is_whole));
    }
}

#[tokio::test]
async fn http2_client_gets_a_reset_or_for_grpc_a_status() {
    let ending = async |kind: &str| {
        let fixture = Fixture::new(json!({"timeoutSeconds": 2})).await;
        let request = http2::request("GET").header("te", "trailers").body(http2::content("")).unwrap();
        let response = http2::connect(fixture.public).await.send_request(request);
        let _app =
            begin(&fixture, &CHUNKED.replace("\r\n\r\n", &format!("\r\ncontent-type: {kind}\r\n\r\n{PART}"))).await;
        let body = response.await.unwrap().collect().await.ok()?;
        Some((body.trailers()?["grpc-status"].clone(), body.to_bytes()))
    };
    let (csv, web, grpc) = tokio::join!(ending("text/csv"), ending("application/grpc-web"), ending("application/grpc"));
    assert_eq!((csv, web, grpc), (None, None, Some((4.into(), "part".into()))));
}

#[tokio::test]
async fn stream_that_an_http2_app_resets_does_not_look_whole() {
    for reason in [Reason::INTERNAL_ERROR, Reason::NO_ERROR] {
        let fixture = Fixture::new(http2::spec(json!({}))).await;
        let mut client = fixture.send(GET).await;
        let mut app = fixture.accept_http2(100).await;
        let mut body = app.accept().await.unwrap().unwrap().1.send_response(Response::new(()), false).unwrap();
        tokio::spawn(async move { app.accept().await });
        body.send_data(Bytes::from("part"), false).unwrap();
        client.until(PART).await;
        body.send_reset(reason);
        assert_eq!(client.rest().await.0, "");
    }
}

async fn flood(fixture: &Fixture) {
    let mut app = begin(fixture, "HTTP/1.1 200 OK\r\ncontent-length: 1000000000000\r\n\r\n").await;
    timeout(TEST_TIMEOUT, async { while app.0.write_all(&[0; 1 << 16]).await.is_ok() {} }).await.unwrap();
}

#[tokio::test]
async fn timeout_closes_the_connection_of_a_client_that_does_not_read() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 2})).await;
    let _client = fixture.send(GET).await;
    flood(&fixture).await;
    eventually("the connection is gone", || fixture.proxy.connections.is_empty()).await;
}

#[tokio::test]
async fn timeout_resets_only_the_stream_that_is_not_read() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 2})).await;
    let mut sender = http2::connect(fixture.public).await;
    let (unread, ()) = tokio::join!(sender.send_request(http2::get()), flood(&fixture));
    // A request counts when its body is dropped.
    eventually("the stream is gone", || !fixture.backend.counters.is_empty()).await;
    unread.unwrap().collect().await.unwrap_err();
    let answer = fixture.with_app(http2::length, sender.send_request(http2::get())).await;
    assert_eq!(answer.unwrap().status(), 200);
}

/// Both pipes are tiny, so all that the client has not read is in the proxy or in the kernel's buffer of the app's
/// socket.
#[tokio::test]
async fn proxy_reads_one_buffer_ahead_of_a_client_and_no_more() {
    let fixture = Fixture::new(json!({"timeoutSeconds": 2})).await;
    let (mut client, _) = fixture.serve_pipe(1024, CancellationToken::new());
    client.write_all(GET.as_bytes()).await.unwrap();
    let read_first = async { client.read_exact(&mut vec![0; 1 << 20]).await.unwrap() };
    tokio::join!(flood(&fixture), read_first);
    // The app's connection has closed, so what still comes is what the proxy held.
    let mut held = Vec::new();
    timeout(TEST_TIMEOUT, client.read_to_end(&mut held)).await.unwrap().unwrap();
    assert!((1..=80 << 10).contains(&held.len()), "{}", held.len());
}

#[tokio::test]
async fn large_bodies_pass_unchanged_between_all_protocols() {
    let large = Bytes::from_iter((0..=250).cycle().take(3 << 20));
    for spec in [json!({}), http2::spec(json!({}))] {
        let fixture = Fixture::new(spec).await;
        let test = async {
            for body in [http2::content(large.clone()), http2::unsized_content(large.clone())] {
                let response =
                    http2::connect(fixture.public).await.send_request(http2::request("PUT").body(body).unwrap());
                assert!(response.await.unwrap().collect().await.unwrap().to_bytes() == large);
            }
            let head = format!("PUT / HTTP/1.0\r\nhost: app.test\r\ncontent-length: {}\r\n\r\n", large.len());
            let (mut client, mut echo) = (fixture.send(&head).await, Vec::new());
            client.0.write_all(&large).await.unwrap();
            client.head().await;
            client.0.read_to_end(&mut echo).await.unwrap();
            assert!(echo == large);
        };
        fixture.with_app(|request| Response::new(http2::unsized_content(request.into_body())), test).await;
    }
}

#[tokio::test]
async fn client_gets_the_answer_of_an_app_that_refuses_its_upload_and_hangs_up() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send("POST / HTTP/1.1\r\nhost: app.test\r\ncontent-length: 33554432\r\n\r\n").await;
    let refuse = async { drop(begin(&fixture, "HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await) };
    let body = vec![0; 32 << 20];
    tokio::join!(client.0.write_all(&body), refuse).0.unwrap();
    assert!(client.head().await.starts_with("HTTP/1.1 413"));
}
