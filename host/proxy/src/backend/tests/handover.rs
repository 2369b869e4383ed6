//! Three proxies that share two pods, over a network that delays each message.

use std::sync::atomic::AtomicU32;

use tokio::time::{sleep, timeout};

use super::*;

const LIMIT: u32 = 2;

fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn ask_peers(others: Vec<Arc<Backend>>) -> AskPeers {
    Arc::new(move |_, waited| {
        let asks = others.clone().into_iter().map(|other| async move {
            sleep(milliseconds(fastrand::u64(..10))).await;
            let slots = other.yield_slots(waited);
            sleep(milliseconds(fastrand::u64(..10))).await;
            slots
        });
        let add_up = |answers: Vec<Slots>| {
            let mut all = Slots::new();
            answers.into_iter().flatten().for_each(|(pod, used)| *all.entry(pod).or_default() += used);
            all
        };
        futures::future::join_all(asks).map(add_up).boxed()
    })
}

fn proxies() -> [(Arc<Backend>, AskPeers); 3] {
    let all = [(); 3].map(|()| backend(LIMIT.into()).0);
    all.clone().map(|own| {
        let ask_peers = ask_peers(all.iter().filter(|other| !Arc::ptr_eq(other, &own)).cloned().collect());
        own.set_instances(pods([0, 1]));
        own.set_peers(Vec::new(), Some(ask_peers.clone()));
        (own, ask_peers)
    })
}

fn other_owner() -> Vec<Arc<Endpoint>> {
    vec![Endpoint::for_peer(([127, 0, 0, 1], 1).into(), &Default::default())]
}

#[tokio::test(start_paused = true)]
async fn new_owner_gets_the_free_slots_at_once_and_the_others_as_they_end() {
    fastrand::seed(1);
    let [(old, old_ask_peers), (new, _), _] = proxies();
    let acquire = async |backend: &Arc<Backend>, limit| {
        timeout(milliseconds(limit), backend.acquire(RequestSummary::default(), &mut None)).await
    };
    // A takeover takes up to 20 ms, and the longest pause between two is 320.
    let (at_once, by_the_next_takeover) = (100, 400);
    let mut held = Vec::new();
    for backend in [&old, &old, &old, &new] {
        held.push(acquire(backend, at_once).await.unwrap().unwrap().unwrap());
    }
    assert!(acquire(&new, 1000).await.is_err());
    drop(held.remove(0));
    let _last = acquire(&new, by_the_next_takeover).await.unwrap().unwrap().unwrap();

    let mut waiting = Request::to(&old);
    old.set_peers(other_owner(), Some(old_ask_peers));
    waiting.port();
    assert!(matches!(waiting.1, Some(Ok(None))), "it is sent on to the owner");
}

/// A request reaches a proxy that is not the owner if the proxy that forwards it has not yet heard of a new one.
#[tokio::test(start_paused = true)]
async fn proxy_whose_queue_never_empties_starves_no_other() {
    fastrand::seed(1);
    let [busy, also_busy, quiet] = proxies().map(|(backend, _)| backend);
    [&busy, &also_busy, &quiet].iter().for_each(|backend| backend.set_instances(pods([0])));
    let client = async |backend: Arc<Backend>, requests| {
        for _ in 0..requests {
            let lease = timeout(Duration::from_secs(5), backend.acquire(RequestSummary::default(), &mut None)).await;
            let _lease = lease.expect("a request starved").unwrap().unwrap();
            sleep(milliseconds(200)).await;
        }
    };
    let clients = [(busy, 6, 100), (also_busy, 3, 20), (quiet, 1, 10)]
        .into_iter()
        .flat_map(|(backend, count, requests)| (0..count).map(move |_| client(backend.clone(), requests)));
    futures::future::join_all(clients).await;
}

#[tokio::test(start_paused = true)]
async fn proxy_that_cannot_use_a_free_slot_keeps_no_other_from_it() {
    fastrand::seed(1);
    let [owner, other, _] = proxies().map(|(backend, _)| backend);
    let acquire = async || owner.acquire(RequestSummary::default(), &mut None).await.unwrap().unwrap();
    owner.set_instances(pods([0]));
    let _full = [acquire().await, acquire().await];
    owner.set_instances(pods([0, 1]));
    let unreachable = other.state.lock().instance("1").unwrap().clone();
    // Each pause is longer than the one before, and the last one outlasts the test.
    for _ in 0..20 {
        sleep(Duration::from_secs(60)).await;
        unreachable.endpoint.pause();
    }

    let mut stuck = Request::to(&other);
    sleep(milliseconds(2000)).await;
    assert_eq!(timeout(milliseconds(400), acquire()).await.expect("the free slot").instance.id, "1");
    assert_eq!(stuck.port(), None);
}

/// Each step is a pause, a proxy, and the length of a request or else a change in its idea of the owner.
async fn play(steps: Vec<(u64, usize, u64)>) -> u32 {
    let (proxies, running) = (proxies(), Arc::new([AtomicU32::new(0), AtomicU32::new(0)]));
    let mut requests = Vec::new();
    for (pause, proxy, length) in steps {
        sleep(milliseconds(pause)).await;
        let ((backend, ask_peers), running) = (proxies[proxy].clone(), running.clone());
        if length < 20 {
            backend.set_peers(if length < 10 { other_owner() } else { Vec::new() }, Some(ask_peers));
            continue;
        }
        requests.push(tokio::spawn(async move {
            let lease = loop {
                if let Some(lease) = backend.acquire(RequestSummary::default(), &mut None).await.unwrap() {
                    break lease;
                }
            };
            let running = &running[lease.instance.id.parse::<usize>().unwrap()];
            let peak = running.fetch_add(1, Relaxed) + 1;
            sleep(milliseconds(length)).await;
            running.fetch_sub(1, Relaxed);
            peak
        }));
    }
    let peaks = timeout(Duration::from_secs(60), futures::future::join_all(requests)).await.expect("a request starved");
    peaks.into_iter().map(Result::unwrap).max().unwrap_or(0)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn whoever_the_proxies_take_for_the_owner_no_pod_passes_its_limit_and_every_request_is_served(
        seed: u64,
        steps in prop::collection::vec((0..20_u64, 0..3_usize, 0..120_u64), 0..50),
    ) {
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        prop_assert!(runtime.block_on(play(steps)) <= LIMIT);
    }
}
