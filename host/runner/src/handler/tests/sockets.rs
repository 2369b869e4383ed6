use std::{convert::Infallible, net::SocketAddr};

use bytes::Bytes;
use futures::{StreamExt, channel::mpsc};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::harness::{App, GUESTS, P2, assert_answer, listen};
use crate::network::MAX_SOCKETS;

/// Greets each client, and hangs up.
async fn greet() -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        loop {
            listener.accept().await.unwrap().0.write_all(b"hello").await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_component_talks_to_a_listed_name_or_address() {
    let (listener, address) = listen().await;
    for (guest, host) in GUESTS.into_iter().flat_map(|guest| [(guest, "localhost"), (guest, "127.0.0.1")]) {
        let target = format!("{host}:{}", address.port());
        let (app, path) = (App::allowing(guest, &format!("tcp://{target}")).await, format!("/send/{target}"));
        let server = async {
            let (mut stream, mut question) = (listener.accept().await.unwrap().0, [0; 4]);
            stream.read_exact(&mut question).await.unwrap();
            stream.write_all(&question.to_ascii_uppercase()).await.unwrap();
        };
        let client = async { assert_eq!(app.try_send(&path, "ping").await.unwrap(), (200, "PING".into())) };
        tokio::join!(server, client);
    }
}

#[tokio::test]
async fn a_name_allows_only_its_port_and_only_after_a_lookup() {
    let (allowed, other) = (greet().await, greet().await.port());
    for guest in GUESTS {
        let app = App::allowing(guest, &format!("tcp://localhost:{}, localhost:{other}", allowed.port())).await;
        assert_answer(app.call(&format!("/send/localhost:{}", allowed.port())).await, 200, "hello");
        for target in [format!("localhost:{other}"), allowed.to_string()] {
            assert_eq!(app.call(&format!("/connect/{target}")).await.0, 409);
            app.until_logged(&format!("denied a connection to {target}; to allow it, add tcp://{target} to")).await;
        }
    }
}

#[tokio::test]
async fn an_entry_for_http_allows_no_lookup_and_no_socket() {
    let address = greet().await;
    for guest in GUESTS {
        let app = App::allowing(guest, &format!("*, localhost, {address}")).await;
        assert_eq!(app.call("/lookup/localhost").await.0, 409);
        app.until_logged("denied a lookup of localhost; to allow it, add tcp://localhost:PORT to").await;
        assert_eq!(app.call(&format!("/connect/{address}")).await.0, 409);
        app.until_logged(&format!("denied a connection to {address}")).await;
    }
}

#[tokio::test]
async fn nothing_allows_listening_or_udp() {
    for guest in GUESTS {
        let app = App::allowing(guest, "tcp://*:80").await;
        for address in ["127.0.0.1:0", "0.0.0.0:0"] {
            assert_eq!(app.call(&format!("/listen/{address}")).await.0, 409);
            app.until_logged(&format!("denied listening on {}", address.trim_end_matches('0'))).await;
        }
        assert_eq!(app.call("/udp/127.0.0.1:0").await.0, 409);
        app.until_logged("denied a UDP socket").await;
    }
}

#[tokio::test]
async fn a_local_name_leads_to_the_proxy_and_to_no_other_port_of_the_machine() {
    let (proxy, other) = (greet().await, greet().await.port());
    for guest in GUESTS {
        let app = App::start(guest, |config| {
            config.settings.allowed_hosts = format!("tcp://b.localhost:80, tcp://b.localhost:{other}").parse().unwrap();
            config.resolver = Box::new(move |host| (host == "b.localhost").then_some(proxy));
        })
        .await;
        assert_answer(app.call("/send/b.localhost:80").await, 200, "hello");
        assert_answer(app.call(&format!("/send/b.localhost:{other}")).await, 409, "efused");
    }
}

#[tokio::test]
async fn a_revision_has_a_limit_on_sockets_that_spares_its_siblings() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let (address, half) = (greet().await, MAX_SOCKETS.div_ceil(2));
    let path = format!("/send/{address}");
    for guest in GUESTS {
        let hosts = format!("tcp://{address}");
        let (app, sibling) = (App::allowing(guest, &hosts).await, App::allowing(guest, &hosts).await);
        let hold = |count: usize| {
            let ((release, body), app) = (mpsc::unbounded::<Frame<Bytes>>(), &app);
            let body = StreamBody::new(body.map(Ok::<_, Infallible>));
            (release, async move { app.request(&format!("/leak-sockets/{count}"), body).await.unwrap().status() })
        };
        let counts = [half + 1, *MAX_SOCKETS - half - 1];
        let [(first, first_status), (second, second_status)] = counts.map(hold);
        let at_the_limit = async {
            for count in counts {
                app.until_logged(&format!("holds {count} sockets")).await;
            }
            assert_eq!(app.call(&path).await.0, 409);
            app.until_logged("denied a socket: the revision is at its limit of").await;
            assert_answer(sibling.call(&path).await, 200, "hello");
            drop((first, second));
        };
        let (first, second, ()) = tokio::join!(first_status, second_status, at_the_limit);
        assert_eq!([first, second], [200; 2]);
        // An instance ends a moment after its response.
        while app.call(&path).await.0 != 200 {}
    }
    let app = App::allowing(P2, "").await;
    assert_answer(app.call(&format!("/close-sockets/{}", *MAX_SOCKETS + 1)).await, 200, "done");
}
