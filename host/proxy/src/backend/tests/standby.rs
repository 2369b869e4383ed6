//! Proxies' queues against the helper's own state machine, on a paused clock.

use std::sync::atomic::AtomicU32;

use ebb_link::{Error, standby::Order};
use ebb_pod::standby::{Phase, Sleeper, Standby};
use futures::{StreamExt, future::join_all};
use proptest::collection::vec;

use super::*;
use crate::backend::holds::OpenHold;

/// The time that each message takes, and that a closed hold takes to be noticed.
const LATENCY: Duration = Duration::from_millis(2);

#[derive(Clone, Default)]
struct App {
    is_running: Arc<AtomicBool>,
    requests: Arc<AtomicU32>,
    /// How often it has fallen asleep, and how many requests it had then.
    sleeps: Arc<Mutex<Vec<u32>>>,
    sleep_time: Duration,
    wake_time: Duration,
}

impl Sleeper for App {
    async fn sleep(&mut self) {
        self.is_running.store(false, Relaxed);
        self.sleeps.lock().push(self.requests.load(Relaxed));
        sleep(self.sleep_time).await;
    }

    async fn wake(&mut self) {
        sleep(self.wake_time).await;
        self.is_running.store(true, Relaxed);
    }
}

fn run(app: &App) -> Standby {
    let (standby, app) = (Standby::default(), app.clone());
    app.is_running.store(true, Relaxed);
    standby.set_can_sleep(true);
    let runner = standby.clone();
    tokio::spawn(async move { runner.run(app).await });
    standby
}

fn over_network(standby: &Standby) -> OpenHold {
    let standby = standby.clone();
    Arc::new(move |_| {
        let (standby, (sender, receiver)) = (standby.clone(), tokio::sync::mpsc::unbounded_channel());
        tokio::spawn(async move {
            sleep(LATENCY).await;
            let mut hold = Box::pin(standby.hold());
            while let Some(message) = tokio::select! { next = hold.next() => next, () = sender.closed() => None } {
                let _ = sender.send((Instant::now() + LATENCY, message));
            }
            sleep(LATENCY).await;
        });
        let messages = futures::stream::unfold(receiver, |mut receiver| async {
            let (arrival, message) = receiver.recv().await?;
            sleep_until(arrival).await;
            Some((message, receiver))
        });
        async { Ok(messages.boxed()) }.boxed()
    })
}

fn proxy(limit: i64, open: OpenHold) -> (Arc<Backend>, Arc<Mutex<Vec<BackendEvent>>>) {
    let (backend, events) = backend(limit);
    let helpers = pods([1]).into_iter().map(|(id, address)| (id, Helper { address, is_terminating: false }));
    backend.state.lock().holds.set_helpers(helpers.collect(), &open);
    backend.set_instances(pods([1]));
    (backend, events)
}

async fn lease(backend: &Arc<Backend>) -> Lease {
    backend.acquire(RequestSummary::default(), &mut None).await.ok().flatten().expect("a slot")
}

#[derive(Clone, Debug)]
enum Step {
    Request { proxy: usize, milliseconds: u64 },
    Sleep,
    Wake,
}

fn steps() -> impl Strategy<Value = Vec<(u64, Step)>> {
    let request = (0..3usize, 0..30u64).prop_map(|(proxy, milliseconds)| Step::Request { proxy, milliseconds });
    let step = prop_oneof![4 => request, 4 => Just(Step::Sleep), 1 => Just(Step::Wake)];
    // Most gaps are as short as a message's flight. Some outlast a repeated release, and some the postponement.
    vec((prop_oneof![12 => 0..8u64, 4 => 0..300u64, 1 => 59_990..60_010u64], step), 1..60)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

    #[test]
    fn no_request_meets_a_sleeping_app_or_waits_longer_than_one_sleep_and_one_wake(
        steps in steps(),
        sleep_ms in 0..20u64,
        wake_ms in 0..200u64,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let (sleep_time, wake_time) = (Duration::from_millis(sleep_ms), Duration::from_millis(wake_ms));
            let app = App { sleep_time, wake_time, ..App::default() };
            let (standby, mut requests) = (run(&app), Vec::new());
            let proxies = [(); 3].map(|()| proxy(0, over_network(&standby)).0);
            for (since, (gap, step)) in (0..).zip(steps) {
                sleep(Duration::from_millis(gap)).await;
                match step {
                    Step::Sleep => standby.set_order(Order::Sleep { since }),
                    Step::Wake => standby.set_order(Order::Wake),
                    Step::Request { proxy, milliseconds } => {
                        let (backend, app, arrived) = (proxies[proxy].clone(), app.clone(), Instant::now());
                        requests.push(tokio::spawn(async move {
                            let (_lease, waited) = (lease(&backend).await, arrived.elapsed());
                            sleep(LATENCY).await;
                            assert!(app.is_running.load(Relaxed), "a request met a sleeping app");
                            app.requests.fetch_add(1, Relaxed);
                            sleep(Duration::from_millis(milliseconds)).await;
                            app.requests.fetch_sub(1, Relaxed);
                            waited
                        }));
                    }
                }
            }
            for waited in join_all(requests).await {
                let waited = waited.unwrap();
                assert!(waited <= sleep_time + wake_time + LATENCY * 2, "a request waited {waited:?}");
            }
            standby.set_order(Order::Sleep { since: -1 });
            sleep(Duration::from_secs(120)).await;
            assert_eq!(standby.phase(), Phase::Asleep);
            assert!(app.sleeps.lock().iter().all(|requests| *requests == 0), "the app slept during a request");
        });
    }
}

#[tokio::test(start_paused = true)]
async fn burst_after_a_wake_is_reported_though_it_does_not_queue() {
    let (backend, events) = proxy(0, over_network(&asleep().await));
    let mut leases = Vec::new();
    for (count, wait, is_reported) in [(1, 0, false), (2, 0, true), (3, 1, true), (4, 2, false)] {
        sleep(Duration::from_secs(wait)).await;
        events.lock().clear();
        leases.push(lease(&backend).await);
        assert_eq!((events.lock().pop().is_some(), backend.take_demand().in_flight), (is_reported, count));
    }
    assert_eq!(backend.counters.wake.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn requests_go_to_a_pod_whose_helper_is_down_or_out_of_reach() {
    let refused: OpenHold = Arc::new(|_| async { Err(Error::Closed) }.boxed());
    let silent: OpenHold = Arc::new(|_| std::future::pending().boxed());
    for (open, first_wait) in [(refused, 0), (silent, 1)] {
        let (backend, began) = (proxy(1, open).0, Instant::now());
        for _ in 0..3 {
            lease(&backend).await;
        }
        assert_eq!(began.elapsed(), Duration::from_secs(first_wait));
    }
}

#[tokio::test(start_paused = true)]
async fn request_takes_a_new_pod_rather_than_wait_for_a_slow_wake() {
    let standby = run(&App { wake_time: Duration::from_secs(100), ..App::default() });
    standby.set_order(Order::Sleep { since: 1 });
    standby.until(|state| state.phase == Phase::Asleep).await;
    let (backend, _) = proxy(0, over_network(&standby));
    let mut request = Request::to(&backend);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(request.port(), None);
    backend.set_instances(pods([1, 2]));
    assert_eq!(request.port(), Some(2));
}

#[tokio::test(start_paused = true)]
async fn pod_that_is_unready_because_it_is_slow_to_wake_is_no_outage() {
    let standby = run(&App { sleep_time: Duration::from_secs(30), ..App::default() });
    standby.set_order(Order::Sleep { since: 1 });
    standby.until(|state| state.phase == Phase::FallingAsleep).await;
    let (backend, _) = proxy(0, over_network(&standby));
    backend.set_instances(pods([]));
    backend.set_outage(Some(Duration::from_secs(5)));
    let _request = Request::to(&backend);
    for (seconds, is_down) in [(29, false), (2, true)] {
        sleep(Duration::from_secs(seconds)).await;
        assert_eq!(backend.is_down(), is_down);
    }
}

async fn asleep() -> Standby {
    let standby = run(&App::default());
    standby.set_order(Order::Sleep { since: 1 });
    standby.until(|state| state.phase == Phase::Asleep).await;
    standby
}

#[tokio::test(start_paused = true)]
async fn single_request_is_reported_after_its_wake_and_a_second_at_once() {
    let (backend, events) = proxy(0, over_network(&asleep().await));
    drop(lease(&backend).await);
    assert_eq!(*events.lock(), []);
    sleep(holds::WAKE_REPORT_DELAY).await;
    assert_eq!(*events.lock(), [BackendEvent::QueueGrew]);
    assert_eq!([backend.take_demand().in_flight, backend.take_demand().in_flight], [1, 0]);

    let (backend, events) = proxy(0, over_network(&asleep().await));
    let _requests = [(); 2].map(|()| Request::to(&backend));
    assert_eq!((events.lock().len(), backend.take_demand().queued), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn no_late_report_wakes_an_app_that_has_fallen_asleep_since() {
    let (backend, events) = proxy(0, over_network(&run(&App::default())));
    drop(lease(&backend).await);
    assert_eq!((events.lock().pop(), backend.take_demand().in_flight), (Some(BackendEvent::QueueGrew), 1));
    sleep(holds::WAKE_REPORT_DELAY).await;
    assert_eq!(*events.lock(), [], "the app was awake");

    for is_released in [true, false] {
        let standby = asleep().await;
        let (backend, events) = proxy(0, over_network(&standby));
        let lease = lease(&backend).await;
        match is_released {
            true => standby.set_order(Order::Sleep { since: 2 }),
            false => assert_eq!(backend.take_load().unwrap().now.in_flight, 1),
        }
        drop(lease);
        sleep(holds::WAKE_REPORT_DELAY).await;
        assert_eq!(*events.lock(), [], "{is_released}");
    }
}
