//! Clients that disconnect, send slowly or flood.

use anyhow::Context;
use ebb_e2e_macros::e2e;
use futures::{StreamExt, stream::FuturesUnordered};
use http::{Request, StatusCode};
use http_body_util::Empty;
use tokio::io::AsyncWriteExt;

use super::{single_slot, with_load_on_another_service};
use crate::harness::{Test, block_on};

/// With `STREAMS`, more than the 10,000 requests that may wait for one revision.
const CONNECTIONS: usize = 105;
/// Every HTTP/2 server should allow this many on a connection.
const STREAMS: usize = 100;

#[e2e(needs = [Replicas])]
fn clients_that_disconnect_or_send_slowly_hold_no_slot() {
    let test = Test::start();
    let (client, autoscaler) = (test.deploy(&single_slot()), test.object("podautoscaler", "single-00001"));
    let open = |end: &str| {
        let head = format!("GET /hang-up HTTP/1.1\r\nhost: {}\r\n{end}", client.host);
        let one = async |_| {
            let mut stream = client.connect().await?;
            stream.write_all(head.as_bytes()).await?;
            Ok(stream)
        };
        block_on(futures::future::try_join_all((0..100).map(one))).expect("connections")
    };
    with_load_on_another_service(&test, || {
        let held = client.open_echo();
        let (_incomplete, queued) = (open("x-"), open("\r\n"));
        autoscaler.until_status("queued", 100);
        drop(queued);
        autoscaler.until("has no queue", |autoscaler| autoscaler["status"]["queued"].is_null());
        held.finish();
        assert_eq!(client.get("/")["hangUps"], 0, "a request that was given up reached the app");
    });
}

#[e2e(needs = [Exclusive, Replicas])]
fn flood_gets_503_and_other_services_still_answer() {
    let test = Test::start();
    let client = test.deploy(&single_slot());
    let mut held = client.open_echo();
    with_load_on_another_service(&test, || {
        let (first, _waiting) = block_on(async {
            let mut waiting = FuturesUnordered::new();
            for _ in 0..CONNECTIONS {
                let mut sender = client.connect_h2c().await?;
                for _ in 0..STREAMS {
                    waiting.push(sender.send_request(Request::get(client.url()).body(Empty::new())?));
                }
            }
            // The pod's one slot is taken, so the only answer that can come is a refusal.
            Ok((waiting.next().await.context("no requests")??.status(), waiting))
        })
        .unwrap();
        assert_eq!(first, StatusCode::SERVICE_UNAVAILABLE);
        held.exchange(b"still there?");
    });
    held.finish();
    client.until_status(StatusCode::OK);
}
