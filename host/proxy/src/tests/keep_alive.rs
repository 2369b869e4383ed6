//! Apps that close connections between requests.

use std::process::Stdio;

use futures::future::join_all;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::sleep,
};

use super::*;

const PUT: &str = "PUT / HTTP/1.1\r\nhost: app.test\r\ncontent-length: 5\r\n\r\nwhole";

/// A client, and the connection on which the app has answered it and now has its next request.
async fn on_reused_connection(fixture: &Fixture, request: &str) -> (RawConnection, RawConnection) {
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    loop {
        app.write(OK).await;
        client.until("done").await;
        client.write(request).await;
        let end = &request[request.len() - 4..];
        if app.until(end).await.ends_with(end) {
            return (client, app);
        }
        // The proxy did not trust that connection yet.
        app = fixture.accept().await;
        app.until(end).await;
    }
}

#[tokio::test]
async fn idempotent_request_that_meets_a_closing_connection_is_sent_once_more() {
    for request in [GET, PUT] {
        for answers in [true, false] {
            let fixture = Fixture::new(json!({})).await;
            let (mut client, closing) = on_reused_connection(&fixture, request).await;
            drop(closing);
            let (mut app, end) = (fixture.accept().await, &request[request.len() - 4..]);
            assert!(app.until(end).await.ends_with(end));
            app.write(if answers { OK } else { "" }).await;
            drop(app);
            assert!(client.head().await.starts_with(if answers { "HTTP/1.1 200" } else { "HTTP/1.1 502" }));
        }
    }
}

#[tokio::test]
async fn post_that_the_app_may_have_begun_is_never_repeated() {
    let fixture = Fixture::new(json!({})).await;
    let (mut client, closing) = on_reused_connection(&fixture, POST).await;
    drop(closing);
    // A repeat would wait in the listener's backlog, and the client with it.
    assert!(client.head().await.starts_with("HTTP/1.1 502"));
}

#[tokio::test]
async fn get_that_a_release_drops_before_its_first_answer_is_sent_again() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send(GET).await;
    fixture.accept().await.until("GET").await;
    assert!(fixture.with_app(http2::length, client.head()).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn no_post_is_lost_to_an_app_that_closes_after_each_response_without_saying_so() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send("").await;
    let mut last: Option<RawConnection> = None;
    for _ in 0..20 {
        client.write(POST).await;
        // Late enough for the next request to have reached the proxy.
        sleep(Duration::from_millis(1)).await;
        drop(last.take());
        let app = last.insert(fixture.accept().await);
        app.until("whole").await;
        app.write(OK).await;
        assert!(client.until("done").await.starts_with("HTTP/1.1 200"));
    }
}

/// gunicorn closes its expired connections when the next request wakes it, which is just when the others are reused.
#[tokio::test]
async fn no_request_is_lost_to_gunicorns_keep_alive() {
    let package = std::env::var("EBB_TEST_GUNICORN").expect("`make test` installs gunicorn and sets EBB_TEST_GUNICORN");
    let mut gunicorn = Command::new("python3")
        .args([
            "-m",
            "gunicorn",
            "--threads=8",
            "--keep-alive=1",
            "--bind=127.0.0.1:0",
            "wsgiref.simple_server:demo_app",
        ])
        .env("PYTHONPATH", package)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(gunicorn.stderr.take().unwrap()).lines();
    let address: SocketAddr = loop {
        let line = log.next_line().await.unwrap().expect("gunicorn starts");
        if let Some((_, rest)) = line.split_once("Listening at: http://") {
            break rest.split(' ').next().unwrap().parse().unwrap();
        }
    };
    let fixture = Fixture::new(json!({})).await;
    fixture.backend.set_instances([("pod".into(), address)].into());
    let mut sender = http2::connect(fixture.public).await;
    for (round, method) in ["GET", "GET", "POST", "POST", "GET", "POST"].into_iter().enumerate() {
        let request = || http2::request(method).body(http2::content("")).unwrap();
        for answer in join_all((0..8).map(|_| sender.send_request(request()))).await {
            let (status, text) = http2::text(answer.unwrap()).await;
            assert_eq!(status, 200, "{method} in round {round}: {text}");
        }
        // The idle time is the input.
        sleep(Duration::from_millis(1000 + 5 * round as u64)).await;
    }
}
