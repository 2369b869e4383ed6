use std::net::SocketAddr;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::watch,
};

use super::harness::{App, GUESTS, assert_answer, listen};

/// What a server does with a connection after its first response.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Serve,
    Close,
    /// As if its idle timeout ran out while the next request was on its way.
    CloseAtNextRequest,
}

#[derive(Default)]
struct Counts {
    connections: usize,
    closed: usize,
    requests: usize,
    unanswered: usize,
}

/// Answers each request with the number of its connection.
async fn serve(then: Then) -> (SocketAddr, watch::Receiver<Counts>) {
    let ((listener, address), (counts, reader)) = (listen().await, watch::channel(Counts::default()));
    tokio::spawn(async move {
        for number in 0.. {
            let ((stream, _), counts) = (listener.accept().await.unwrap(), counts.clone());
            counts.send_modify(|counts| counts.connections += 1);
            tokio::spawn(async move {
                serve_connection(stream, number, then, &counts).await;
                counts.send_modify(|counts| counts.closed += 1);
            });
        }
    });
    (address, reader)
}

async fn serve_connection(stream: TcpStream, number: usize, then: Then, counts: &watch::Sender<Counts>) {
    let (mut lines, mut has_answered) = (BufReader::new(stream).lines(), false);
    while let Ok(Some(line)) = lines.next_line().await {
        if !line.ends_with(" HTTP/1.1") {
            continue;
        }
        let mut is_chunked = false;
        while let Some(header) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
            is_chunked |= header == "transfer-encoding: chunked";
        }
        while is_chunked && lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        counts.send_modify(|counts| counts.requests += 1);
        if has_answered && then == Then::CloseAtNextRequest {
            return counts.send_modify(|counts| counts.unanswered += 1);
        }
        let response = format!("HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n{number:4}");
        lines.get_mut().write_all(response.as_bytes()).await.unwrap();
        has_answered = true;
        if then == Then::Close {
            return;
        }
    }
}

#[tokio::test]
async fn a_revision_reuses_its_own_connections_and_closes_them_when_it_ends() {
    for guest in GUESTS {
        let (address, mut counts) = serve(Then::Serve).await;
        let (hosts, path) = (address.to_string(), format!("/fetch/{address}/"));
        let (app, sibling) = (App::allowing(guest, &hosts).await, App::allowing(guest, &hosts).await);
        for _ in 0..20 {
            assert_eq!(app.call(&path).await.0, 200);
        }
        // A request can come just before the last one's connection is back in the pool.
        let opened = counts.borrow().connections;
        assert!(opened <= 3, "{opened} connections");
        assert_eq!(sibling.call(&path).await, (200, format!("{opened:4}")));
        drop((app, sibling));
        counts.wait_for(|counts| counts.closed == opened + 1).await.unwrap();
    }
}

#[tokio::test]
async fn a_connection_that_the_server_closed_fails_no_request() {
    for guest in GUESTS {
        let (address, mut counts) = serve(Then::Close).await;
        let app = App::allowing(guest, &address.to_string()).await;
        for round in 1..=5 {
            assert_eq!(app.call(&format!("/fetch/{address}/")).await.0, 200);
            counts.wait_for(|counts| counts.closed == round).await.unwrap();
        }
    }
}

#[tokio::test]
async fn only_a_request_without_effects_is_sent_again() {
    for guest in GUESTS {
        let (address, counts) = serve(Then::CloseAtNextRequest).await;
        let app = App::allowing(guest, &address.to_string()).await;
        while counts.borrow().unanswered == 0 {
            assert_eq!(app.call(&format!("/fetch/{address}/")).await.0, 200);
        }
        loop {
            let before = counts.borrow().requests;
            let (status, _) = app.call(&format!("/post/{address}/")).await;
            assert_eq!(counts.borrow().requests, before + 1);
            if status != 200 {
                break assert_eq!(counts.borrow().unanswered, 2);
            }
        }
    }
}

#[tokio::test]
async fn a_url_may_have_an_ipv6_address() {
    for guest in GUESTS {
        let address = format!("[::ffff:127.0.0.1]:{}", serve(Then::Serve).await.0.port());
        let app = App::allowing(guest, &address).await;
        assert_answer(app.call(&format!("/fetch/{address}/")).await, 200, "0");
    }
}

#[tokio::test]
async fn a_tcp_entry_allows_no_request() {
    for guest in GUESTS {
        let (address, counts) = serve(Then::Serve).await;
        let app = App::allowing(guest, &format!("tcp://{address}")).await;
        assert_answer(app.call(&format!("/fetch/{address}/")).await, 409, "HttpRequestDenied");
        app.until_logged(&format!("denied a request to {address}; to allow it, add it to the template's annotation"))
            .await;
        assert_eq!(counts.borrow().connections, 0);
    }
}
