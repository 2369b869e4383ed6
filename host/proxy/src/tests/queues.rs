//! What waits in the proxy, and for how long.

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};

use super::*;

const UPLOAD: usize = 512 << 10;

async fn upload(
    rig: &Rig,
    count: usize,
    body: impl Fn() -> http2::Content,
) -> Vec<impl Future<Output = (u16, String)> + 'static> {
    let mut sender = http2::connect(rig.public).await;
    let sent = Vec::from_iter((0..count).map(|_| sender.send_request(http2::request("POST").body(body()).unwrap())));
    sent.into_iter().map(|answer| answer.then(|answer| http2::text(answer.unwrap()))).collect()
}

async fn without_pods(spec: Value) -> Rig {
    let rig = Rig::new(spec).await;
    rig.backend.set_pods([].into());
    rig
}

fn add_pod(rig: &Rig) {
    rig.backend.set_pods([("pod".into(), rig.app.local_addr().unwrap())].into());
}

#[tokio::test]
async fn queued_uploads_do_not_use_up_their_connections_window() {
    let (rig, bytes) = (Rig::new(json!({"containerConcurrency": 2})).await, Bytes::from(vec![7; UPLOAD]));
    let answers = upload(&rig, 400, || http2::content(bytes.clone())).await;
    for answer in rig.with_app(http2::length, join_all(answers)).await {
        assert_eq!(answer, (200, UPLOAD.to_string()));
    }
}

#[tokio::test]
async fn uploads_past_the_queues_bytes_get_a_503_with_or_without_a_length() {
    let bytes = Bytes::from(vec![7; UPLOAD]);
    for content in [http2::content, http2::unsized_content] {
        let rig = without_pods(json!({})).await;
        let mut answers = FuturesUnordered::from_iter(upload(&rig, 600, || content(bytes.clone())).await);
        for _ in 0..88 {
            let (status, text) = timeout(PATIENCE, answers.next()).await.unwrap().unwrap();
            assert!(status == 503 && text.contains("256 MiB"), "{status} {text}");
        }
        assert!((400..=512).contains(&rig.backend.take_demand().queued), "{:?}", rig.backend.take_demand());
    }
}

#[tokio::test]
async fn small_calls_with_no_length_count_for_what_they_hold() {
    let rig = without_pods(http2::spec(json!({}))).await;
    let answers = upload(&rig, 900, || http2::unsized_content("call".into())).await;
    eventually("all wait", || rig.backend.take_demand().queued == 900).await;
    add_pod(&rig);
    assert!(rig.with_app(http2::length, join_all(answers)).await.iter().all(|answer| *answer == (200, "4".into())));
}

#[tokio::test]
async fn request_waits_out_the_grace_of_broken_pods_and_then_gets_a_503() {
    let rig = without_pods(json!({})).await;
    rig.backend.set_outage(Some(Duration::from_secs(3600)));
    let mut client = rig.send(GET).await;
    eventually("it waits", || rig.backend.take_demand().queued == 1).await;
    rig.backend.set_outage(Some(Duration::ZERO));
    let answer = client.until("says why").await;
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("-n team describe revision app"), "{answer}");
}

#[tokio::test]
async fn queued_request_follows_its_route_away_from_a_revision_with_no_pod() {
    let rig = without_pods(json!({})).await;
    let mut client = rig.send(POST).await;
    eventually("it waits", || rig.backend.take_demand().queued == 1).await;

    let good = backend("team", http2::spec(json!({})));
    good.set_pods([("pod".into(), rig.app.local_addr().unwrap())].into());
    let (ingress, backends) =
        (ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP"), [(good.key.clone(), good)]);
    let parts = Parts { ingress: &ingress, backends: &backends.into(), certificates: &[] };
    rig.proxy.hosts.write().set(&rig.backend.key, Some(parts));
    assert!(rig.with_app(http2::length, client.until("\r\n\r\n5")).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn clients_take_turns_when_descriptors_are_short() {
    let descriptors = descriptors::Descriptors::new(0, 2).into();
    let rig = Rig::with(Proxy { descriptors, ..Proxy::default() }, json!({})).await;
    let ticks = async {
        loop {
            rig.proxy.descriptors.relieve();
            rig.backend.sweep(&rig.proxy.descriptors);
            assert!(rig.proxy.work.len() <= 8);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let test = async {
        let _silent = join_all((0..7).map(|_| rig.send(""))).await;
        let mut inside = Wire::open(rig.internal, GET).await;
        assert!(inside.head().await.starts_with("HTTP/1.1 200"), "the public leaves room for calls between apps");
        let mut clients = join_all((0..30).map(|_| rig.send(GET))).await;
        for head in join_all(clients.iter_mut().map(Wire::head)).await {
            assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        }
    };
    tokio::select! {
        () = rig.with_app(http2::length, test) => {}
        never = ticks => never,
    }
}
