//! What waits in the proxy, and for how long.

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};

use super::*;

const UPLOAD: usize = 512 << 10;

async fn upload(
    fixture: &Fixture,
    count: usize,
    body: impl Fn() -> http2::Content,
) -> Vec<impl Future<Output = (u16, String)> + 'static> {
    let mut sender = http2::connect(fixture.public).await;
    let sent = Vec::from_iter((0..count).map(|_| sender.send_request(http2::request("POST").body(body()).unwrap())));
    sent.into_iter().map(|answer| answer.then(|answer| http2::text(answer.unwrap()))).collect()
}

async fn without_pods(spec: Value) -> Fixture {
    let fixture = Fixture::new(spec).await;
    fixture.backend.set_instances([].into());
    fixture
}

fn add_pod(fixture: &Fixture) {
    fixture.backend.set_instances([("pod".into(), fixture.app.local_addr().unwrap())].into());
}

#[tokio::test]
async fn queued_uploads_do_not_use_up_their_connections_window() {
    let (fixture, bytes) = (Fixture::new(json!({"containerConcurrency": 2})).await, Bytes::from(vec![7; UPLOAD]));
    let answers = upload(&fixture, 400, || http2::content(bytes.clone())).await;
    for answer in fixture.with_app(http2::length, join_all(answers)).await {
        assert_eq!(answer, (200, UPLOAD.to_string()));
    }
}

#[tokio::test]
async fn uploads_past_the_queues_bytes_get_a_503_with_or_without_a_length() {
    let bytes = Bytes::from(vec![7; UPLOAD]);
    for content in [http2::content, http2::unsized_content] {
        let fixture = without_pods(json!({})).await;
        let mut answers = FuturesUnordered::from_iter(upload(&fixture, 600, || content(bytes.clone())).await);
        for _ in 0..88 {
            let (status, text) = timeout(TEST_TIMEOUT, answers.next()).await.unwrap().unwrap();
            assert!(status == 503 && text.contains("256 MiB"), "{status} {text}");
        }
        assert!((400..=512).contains(&fixture.backend.take_demand().queued), "{:?}", fixture.backend.take_demand());
    }
}

#[tokio::test]
async fn small_calls_with_no_length_count_for_what_they_hold() {
    let fixture = without_pods(http2::spec(json!({}))).await;
    let answers = upload(&fixture, 900, || http2::unsized_content("call".into())).await;
    eventually("all wait", || fixture.backend.take_demand().queued == 900).await;
    add_pod(&fixture);
    assert!(fixture.with_app(http2::length, join_all(answers)).await.iter().all(|answer| *answer == (200, "4".into())));
}

#[tokio::test]
async fn request_waits_out_the_grace_of_broken_pods_and_then_gets_a_503() {
    let fixture = without_pods(json!({})).await;
    fixture.backend.set_outage(Some(Duration::from_secs(3600)));
    let mut client = fixture.send(GET).await;
    eventually("it waits", || fixture.backend.take_demand().queued == 1).await;
    fixture.backend.set_outage(Some(Duration::ZERO));
    let answer = client.until("says why").await;
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("-n team describe revision app"), "{answer}");
}

#[tokio::test]
async fn queued_request_follows_its_route_away_from_a_revision_with_no_pod() {
    let fixture = without_pods(json!({})).await;
    let mut client = fixture.send(POST).await;
    eventually("it waits", || fixture.backend.take_demand().queued == 1).await;

    let good = backend("team", http2::spec(json!({})));
    good.set_instances([("pod".into(), fixture.app.local_addr().unwrap())].into());
    let (ingress, backends) =
        (ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP"), [(good.key.clone(), good)]);
    let parts = ResolvedIngress { ingress: &ingress, backends: &backends.into(), certificates: &[] };
    fixture.proxy.hosts.write().set(&fixture.backend.key, Some(parts));
    assert!(fixture.with_app(http2::length, client.until("\r\n\r\n5")).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn clients_take_turns_when_descriptors_are_short() {
    let descriptors = descriptors::Descriptors::new(0, 2).into();
    let fixture = Fixture::with(Proxy { descriptors, ..Proxy::default() }, json!({})).await;
    let ticks = async {
        loop {
            fixture.proxy.descriptors.close_idle_clients_if_short();
            fixture.backend.maintain(&fixture.proxy.descriptors);
            assert!(fixture.proxy.connections.len() <= 8);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let test = async {
        let _silent = join_all((0..7).map(|_| fixture.send(""))).await;
        let mut inside = RawConnection::open(fixture.internal, GET).await;
        assert!(inside.head().await.starts_with("HTTP/1.1 200"), "the public leaves room for calls between apps");
        let mut clients = join_all((0..30).map(|_| fixture.send(GET))).await;
        for head in join_all(clients.iter_mut().map(RawConnection::head)).await {
            assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        }
    };
    tokio::select! {
        () = fixture.with_app(http2::length, test) => {}
        never = ticks => never,
    }
}
