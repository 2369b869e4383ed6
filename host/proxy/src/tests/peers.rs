//! Between two proxies.

use futures::FutureExt;

use super::*;

#[tokio::test]
async fn owner_takes_requests_only_from_proxies() {
    let limited = || Rig::new(json!({"containerConcurrency": 1}));
    let (front, owner) = (limited().await, limited().await);
    let forged = "GET / HTTP/1.1\r\nhost: app.test\r\nebb-revision: team/app\r\n\r\n";
    assert_eq!(Wire::open(owner.peer, forged).await.head().await, "");

    owner.proxy.peers.write().insert([127, 0, 0, 1].into());
    front.backend.set_peers(vec![Endpoint::new(owner.peer)], None);
    owner.backend.set_peers(vec![Endpoint::new(front.peer)], None);
    let mut client = front.send(GET).await;
    let mut app = owner.accept().await;
    assert!(!app.head().await.contains("ebb-revision"));
    app.write(OK).await;
    assert!(client.until("done").await.ends_with("done"));
    eventually("it is counted", || !front.backend.requests.is_empty()).await;
    assert!(owner.backend.requests.is_empty(), "a request counts once");

    front.backend.set_peers(vec![Endpoint::new(listen().await.1)], None);
    client.write(GET).await;
    assert!(!front.accept().await.head().await.contains("ebb-revision"), "an owner that is gone is passed over");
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
    let (front, owner) = (Rig::new(limited_h2c()).await, Rig::new(limited_h2c()).await);
    owner.proxy.peers.write().insert([127, 0, 0, 1].into());
    owner.backend.set_pods([].into());
    front.backend.set_peers(vec![Endpoint::new(owner.peer)], None);
    let _waiting = [multiplex(front.public, 600).await, multiplex(front.public, 600).await];
    eventually("all wait there", || owner.backend.take_demand().queued == 1200).await;
}

#[tokio::test]
async fn owner_that_falls_silent_fails_its_streams() {
    let (front, (_silent, address)) = (Rig::new(limited_h2c()).await, listen().await);
    front.backend.set_peers(vec![Endpoint::new(address)], None);
    assert_eq!(timeout(PATIENCE, multiplex(front.public, 1).await.remove(0)).await, Ok(502));
}

#[tokio::test]
async fn proxy_that_is_leaving_says_which_slots_it_uses_and_one_that_is_gone_has_none() {
    let rig = Rig::new(json!({"containerConcurrency": 1})).await;
    rig.proxy.peers.write().insert([127, 0, 0, 1].into());
    let mut client = rig.send(GET).await;
    let mut app = rig.accept().await;
    rig.proxy.leaving.cancel();
    while !rig.proxy.work.is_closed() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let ask = handover::rivals([rig.peer, listen().await.1]).unwrap();
    assert_eq!(ask(&rig.backend.key).await, [("pod".into(), 1)].into());
    app.write(OK).await;
    assert!(client.until("done").await.ends_with("done"));
    eventually("the slot is free", || !rig.backend.is_busy("pod")).await;
    assert_eq!(ask(&rig.backend.key).await, [].into());
}
