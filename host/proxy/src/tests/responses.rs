//! What a request counts as for its revision's scaling policy.

use ebb_responses::{Distribution, Responses};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::*;

/// How long a test keeps a request in the queue or in the app.
const DELAY: Duration = Duration::from_millis(50);

async fn measured(spec: Value) -> Fixture {
    let fixture = Fixture::new(spec).await;
    fixture.backend.responses.set_on(true);
    fixture
}

fn set_pod(fixture: &Fixture, is_there: bool) {
    let pod = is_there.then(|| ("pod".into(), fixture.app.local_addr().unwrap()));
    fixture.backend.set_instances(pod.into_iter().collect());
}

async fn next_responses(backend: &Backend) -> Responses {
    let taken = Mutex::new(None);
    eventually("a request is counted", || backend.responses.take().map(|it| *taken.lock() = Some(it)).is_some()).await;
    taken.into_inner().unwrap()
}

async fn delay_in_queue(fixture: &Fixture) {
    eventually("it waits", || fixture.backend.take_demand().queued == 1).await;
    sleep(DELAY).await;
}

/// The time of the only request.
#[track_caller]
fn only(times: &Distribution) -> Duration {
    assert_eq!(times.count(), 1);
    times.mean()
}

#[tokio::test]
async fn nothing_is_kept_until_a_controller_asks_and_then_a_waiting_request_counts_whole() {
    let fixture = Fixture::new(json!({})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await;
    client.head().await;
    assert_eq!(fixture.backend.responses.take(), None);

    set_pod(&fixture, false);
    client.write(GET).await;
    delay_in_queue(&fixture).await;
    fixture.backend.responses.set_on(true);
    set_pod(&fixture, true);
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(OK).await;
    let responses = next_responses(&fixture.backend).await;
    assert!(only(&responses.queue) >= DELAY && responses.app.count() == 1, "{responses:?}");
}

#[tokio::test]
async fn stream_counts_at_its_end_and_a_websocket_at_its_handshake() {
    let fixture = measured(json!({})).await;
    let mut client = fixture.send(GET).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write("HTTP/1.1 404 Not Found\r\ntransfer-encoding: chunked\r\n\r\n4\r\npart\r\n").await;
    client.until("part\r\n").await;
    sleep(DELAY).await;
    assert_eq!(fixture.backend.responses.take(), None);
    app.write("0\r\n\r\n").await;
    let responses = next_responses(&fixture.backend).await;
    assert_eq!((responses.statuses, only(&responses.queue)), ([0, 0, 0, 0, 1, 0], Duration::ZERO));
    assert!(only(&responses.app) >= DELAY);

    let (fixture, upgrade) = (measured(json!({})).await, "connection: upgrade\r\nupgrade: websocket\r\n\r\n");
    let _client = fixture.send(&format!("GET / HTTP/1.1\r\nhost: app.test\r\n{upgrade}")).await;
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}")).await;
    assert_eq!(next_responses(&fixture.backend).await.statuses, [0, 1, 0, 0, 0, 0]);
}

#[tokio::test]
async fn request_that_reaches_no_pod_has_only_its_wait() {
    let fixture = measured(json!({"timeoutSeconds": 3600})).await;
    set_pod(&fixture, false);
    let client = fixture.send(GET).await;
    delay_in_queue(&fixture).await;
    drop(client);
    let left = next_responses(&fixture.backend).await;
    assert_eq!((left.statuses, left.app.count(), only(&left.total) >= DELAY), ([1, 0, 0, 0, 0, 0], 0, true));

    let mut waiting = Vec::from_iter(
        (0..queue_budget::MAX_QUEUED_REQUESTS)
            .map(|_| Box::pin(async { fixture.backend.acquire(Default::default(), &mut None).await.is_ok() })),
    );
    waiting.iter_mut().for_each(|request| assert_eq!(futures::FutureExt::now_or_never(request), None));
    let _client = fixture.send(GET).await;
    let refused = next_responses(&fixture.backend).await;
    assert_eq!((refused.statuses, refused.app.count()), ([0, 0, 0, 0, 0, 1], 0));

    let fixture = measured(json!({"timeoutSeconds": 1})).await;
    set_pod(&fixture, false);
    let _client = fixture.send(GET).await;
    let late = next_responses(&fixture.backend).await;
    assert_eq!((late.statuses, late.app.count()), ([0, 0, 0, 0, 0, 1], 0));
    assert!(only(&late.queue) >= Duration::from_secs(1));
}

#[tokio::test]
async fn retried_request_counts_once_and_its_failed_attempt_is_a_wait() {
    let fixture = measured(json!({})).await;
    let _client = fixture.send(GET).await;
    let mut crashing = fixture.accept().await;
    crashing.head().await;
    sleep(DELAY).await;
    drop(crashing);
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(OK).await;
    let responses = next_responses(&fixture.backend).await;
    assert_eq!((responses.statuses, only(&responses.queue) >= DELAY), ([0, 0, 1, 0, 0, 0], true));
}

#[tokio::test]
async fn moved_request_counts_for_the_successor_without_its_earlier_wait() {
    let (fixture, successor) = (measured(json!({})).await, backend("team", json!({})));
    set_pod(&fixture, false);
    let _client = fixture.send(GET).await;
    delay_in_queue(&fixture).await;
    successor.responses.set_on(true);
    successor.set_instances([("pod".into(), fixture.app.local_addr().unwrap())].into());
    let ingress = ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP");
    let backends = [(successor.key.clone(), successor.clone())].into();
    let parts = ResolvedIngress { ingress: &ingress, backends: &backends, certificates: &[] };
    fixture.proxy.hosts.write().set(&fixture.backend.key, Some(parts));
    let mut app = fixture.accept().await;
    app.head().await;
    app.write(OK).await;
    assert_eq!(only(&next_responses(&successor).await.queue), Duration::ZERO);
    assert_eq!(fixture.backend.responses.take(), None);
}

#[tokio::test]
async fn owner_counts_a_forwarded_request_with_its_wait_at_both_proxies() {
    let limited = || measured(json!({"containerConcurrency": 1}));
    let (front, owner) = (limited().await, limited().await);
    [&front, &owner].into_iter().for_each(|fixture| set_pod(fixture, false));
    let started = Instant::now();
    let mut client = front.send(GET).await;
    delay_in_queue(&front).await;
    front.backend.set_peers(vec![peer(owner.peer)], None);
    delay_in_queue(&owner).await;
    set_pod(&owner, true);
    let mut app = owner.accept().await;
    assert!(!app.head().await.contains("ebb-queued-ms"));
    sleep(DELAY).await;
    app.write(OK).await;
    client.until("done").await;
    let responses = next_responses(&owner.backend).await;
    assert!(only(&responses.queue) >= 2 * DELAY && only(&responses.app) >= DELAY, "{responses:?}");
    assert!(only(&responses.total) <= started.elapsed(), "no time counts twice");

    client.write("GET / HTTP/1.1\r\nhost: app.test\r\nebb-queued-ms: 5000\r\n\r\n").await;
    app.head().await;
    app.write(OK).await;
    client.until("done").await;
    assert_eq!(only(&next_responses(&owner.backend).await.queue), Duration::ZERO, "a client cannot claim a wait");
    assert_eq!(front.backend.responses.take(), None);
}

#[tokio::test]
async fn first_proxy_counts_a_request_whose_owner_fails() {
    let (front, (failing, address)) = (measured(json!({"containerConcurrency": 1})).await, listen().await);
    front.backend.set_peers(vec![peer(address)], None);
    let _client = front.send(POST).await;
    let mut owner = tls(Principal::Proxy).accept(failing.accept().await.unwrap().0, Principal::Proxy).await.unwrap();
    owner.read_u8().await.unwrap();
    drop(owner);
    let responses = next_responses(&front.backend).await;
    assert_eq!((responses.statuses, responses.app.count()), ([0, 0, 0, 0, 0, 1], 0));
}
