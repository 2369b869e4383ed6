//! Clients that leave, dawdle or flood.

use anyhow::Context;
use ebb_e2e_macros::e2e;
use futures::{StreamExt, stream::FuturesUnordered};
use http::{Request, StatusCode};
use http_body_util::Empty;
use tokio::io::AsyncWriteExt;

use super::{beside_a_neighbour, single_slot};
use crate::harness::{Test, block_on};

/// With `STREAMS`, more than the 10,000 requests that may wait for one revision.
const CONNECTIONS: usize = 105;
/// Every HTTP/2 server should allow this many on a connection.
const STREAMS: usize = 100;

#[e2e(needs = [Replicas, Node])]
fn clients_that_leave_the_queue_or_dribble_hold_nothing() {
    let test = Test::start();
    let (site, autoscaler) = (test.deploy(&single_slot()), test.object("podautoscaler", "single-00001"));
    let open = |end: &str| {
        let head = format!("GET /hang-up HTTP/1.1\r\nhost: {}\r\n{end}", site.host);
        let one = async |_| {
            let mut stream = site.connect().await?;
            stream.write_all(head.as_bytes()).await?;
            Ok(stream)
        };
        block_on(futures::future::try_join_all((0..100).map(one))).expect("connections")
    };
    beside_a_neighbour(&test, || {
        let held = site.open_echo();
        let (_dribbling, queued) = (open("x-"), open("\r\n"));
        autoscaler.until_status("queued", 100);
        drop(queued);
        autoscaler.until("has no queue", |autoscaler| autoscaler["status"]["queued"].is_null());
        held.finish();
        assert_eq!(site.get("/")["hangUps"], 0, "a request that was given up reached the app");
    });
}

#[e2e(needs = [Exclusive, Replicas, Node])]
fn flood_gets_503_and_spares_the_neighbours() {
    let test = Test::start();
    let site = test.deploy(&single_slot());
    let mut held = site.open_echo();
    beside_a_neighbour(&test, || {
        let (first, _waiting) = block_on(async {
            let mut waiting = FuturesUnordered::new();
            for _ in 0..CONNECTIONS {
                let mut sender = site.connect_h2c().await?;
                for _ in 0..STREAMS {
                    waiting.push(sender.send_request(Request::get(site.url()).body(Empty::new())?));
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
    site.until_status(StatusCode::OK);
}
