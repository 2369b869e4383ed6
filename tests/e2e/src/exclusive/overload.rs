//! More requests than a revision's queue holds.

use anyhow::Context;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::{Request, StatusCode};
use http_body_util::Empty;

use crate::harness::{App, Test, block_on};

/// With `STREAMS`, more than the 10,000 requests that may wait for one revision.
const CONNECTIONS: usize = 105;
/// Every HTTP/2 server should allow this many on a connection.
const STREAMS: usize = 100;

#[test]
fn full_queue_answers_503_and_recovers() {
    let test = Test::exclusive();
    let site = test.deploy(&App::named("app").pods(1).spec("containerConcurrency", 1));
    let other = test.deploy(&App::named("other").pods(1));
    let mut held = site.open_echo();

    let (first, waiting) = block_on(async {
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
    assert_eq!(other.revision(), "other-00001", "each revision has a queue of its own");
    held.exchange(b"still there?");

    drop(waiting);
    held.finish();
    site.until_status(StatusCode::OK);
}
