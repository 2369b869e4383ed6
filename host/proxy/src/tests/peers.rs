//! Between two proxies.

use futures::FutureExt;

use super::*;

#[tokio::test]
async fn owner_takes_requests_only_from_proxies() {
    let limited = || Fixture::new(json!({"containerConcurrency": 1}));
    let (front, owner) = (limited().await, limited().await);
    let forged = "GET / HTTP/1.1\r\nhost: app.test\r\nebb-revision: team/app\r\n\r\n";
    assert!(!RawConnection::open(owner.peer, forged).await.head().await.contains("HTTP"));
    let mut tenant = tls(Principal::Revision("uid")).connect(owner.peer, Principal::Proxy).await.unwrap();
    assert!(tenant.write_all(forged.as_bytes()).await.and(tenant.read_u8().await).is_err());

    front.backend.set_peers(vec![peer(owner.peer)], None);
    owner.backend.set_peers(vec![peer(front.peer)], None);
    let mut client = front.send(GET).await;
    let mut app = owner.accept().await;
    assert!(!app.head().await.contains("ebb-revision"));
    app.write(OK).await;
    assert!(client.until("done").await.ends_with("done"));
    eventually("it is counted", || !front.backend.counters.is_empty()).await;
    assert!(owner.backend.counters.is_empty(), "a request counts once");

    front.backend.set_peers(vec![peer(listen().await.1)], None);
    client.write(GET).await;
    assert!(!front.accept().await.head().await.contains("ebb-revision"), "an owner that is gone is passed over");
}

#[tokio::test]
async fn request_at_another_proxy_gets_a_turn_from_a_busy_owner() {
    let limited = || Fixture::new(json!({"containerConcurrency": 1}));
    let (other, owner) = (limited().await, limited().await);
    for (own, peer) in [(&other, &owner), (&owner, &other)] {
        own.backend.set_peers(Vec::new(), handover::ask_peers(&own.proxy.tls, [peer.peer]));
    }
    let keep_busy = async |_| {
        loop {
            let _lease = owner.backend.acquire(Default::default(), &mut None).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let reach_the_app = async {
        eventually("the owner has the slot", || owner.backend.is_busy("pod")).await;
        let _client = other.send(GET).await;
        other.accept().await
    };
    tokio::select! {
        _ = futures::future::join_all((0..4).map(keep_busy)) => unreachable!("the owner's clients never stop"),
        _ = reach_the_app => {}
    }
}

/// Sends a request over HTTP/2 for each answer that it returns.
async fn multiplex(address: SocketAddr, count: usize) -> Vec<impl Future<Output = u16>> {
    let mut sender = http2::connect(address).await;
    (0..count).map(|_| sender.send_request(http2::get()).map(|answer| answer.unwrap().status().as_u16())).collect()
}

fn limited_h2c() -> Value {
    http2::spec(json!({"containerConcurrency": 1}))
}

#[tokio::test]
async fn forwarded_streams_all_reach_the_owners_queue() {
    let (front, owner) = (Fixture::new(limited_h2c()).await, Fixture::new(limited_h2c()).await);
    owner.backend.set_instances([].into());
    front.backend.set_peers(vec![peer(owner.peer)], None);
    let _waiting = [multiplex(front.public, 600).await, multiplex(front.public, 600).await];
    eventually("all wait there", || owner.backend.take_demand().queued == 1200).await;
}

#[tokio::test]
async fn owner_that_stops_answering_fails_its_streams() {
    let (front, (silent, address)) = (Fixture::new(limited_h2c()).await, listen().await);
    front.backend.set_peers(vec![peer(address)], None);
    let answer = multiplex(front.public, 1).await.remove(0);
    let _open = tls(Principal::Proxy).accept(silent.accept().await.unwrap().0, Principal::Proxy).await.unwrap();
    assert_eq!(timeout(TEST_TIMEOUT, answer).await, Ok(502));
}

#[tokio::test]
async fn proxy_that_is_stopping_says_which_slots_it_uses_and_one_that_is_gone_has_none() {
    let fixture = Fixture::new(json!({"containerConcurrency": 1})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    fixture.proxy.stopping.cancel();
    tokio::time::pause();
    while !fixture.proxy.connections.is_closed() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    tokio::time::resume();
    let ask = handover::ask_peers(&fixture.proxy.tls, [fixture.peer, listen().await.1]).unwrap();
    assert_eq!(ask(&fixture.backend.key, Duration::ZERO).await, [("pod".into(), 1)].into());
    app.write(OK).await;
    assert!(client.until("done").await.ends_with("done"));
    eventually("the slot is free", || !fixture.backend.is_busy("pod")).await;
    assert_eq!(ask(&fixture.backend.key, Duration::ZERO).await, [].into());
}
