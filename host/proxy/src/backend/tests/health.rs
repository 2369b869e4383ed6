//! Which pods get requests when some are unhealthy.

use super::*;
use crate::backend::RequestOutcome;

/// How a pod answers: after how long, and how. `None` is never.
type Behaviour = Option<(u64, RequestOutcome)>;

const GOOD: Behaviour = Some((200, RequestOutcome::Success));
const BROKEN: Behaviour = Some((1, RequestOutcome::Failure));

/// The requests that each pod gets from some clients, who each give up after two seconds.
async fn serve(backend: &Arc<Backend>, clients: usize, seconds: u64, pod: impl Fn(u16) -> Behaviour) -> [u32; 3] {
    let (counts, end) = (Mutex::new([0; 3]), Instant::now() + Duration::from_secs(seconds));
    let client = async || {
        while Instant::now() < end {
            let mut lease = backend.acquire(RequestSummary::default(), &mut None).await.unwrap().unwrap();
            let port = lease.instance.id.parse().unwrap();
            counts.lock()[usize::from(port)] += 1;
            let (milliseconds, outcome) = pod(port).unwrap_or((2000, RequestOutcome::Unanswered));
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            lease.record(outcome);
        }
    };
    futures::future::join_all((0..clients).map(|_| client())).await;
    counts.into_inner()
}

fn with_pods(limit: i64, count: u16) -> Arc<Backend> {
    fastrand::seed(1);
    let (backend, _) = backend(limit);
    backend.set_instances(pods(0..count));
    backend
}

#[tokio::test(start_paused = true)]
async fn frozen_pod_is_ejected_until_it_answers_again() {
    for (limit, clients) in [(0, 1), (0, 4), (1, 4), (10, 4)] {
        let backend = with_pods(limit, 2);
        serve(&backend, clients, 2, |_| GOOD).await;
        let [frozen, good, _] = serve(&backend, clients, 40, |pod| GOOD.filter(|_| pod == 1)).await;
        assert!(frozen <= 6 && good > 150, "{frozen} and {good} with a limit of {limit} and {clients} clients");
        let [thawed, good, _] = serve(&backend, clients, 180, |_| GOOD).await;
        assert!(thawed > good / 3, "{thawed} and {good}");
    }
}

#[tokio::test(start_paused = true)]
async fn pods_that_fail_fast_get_few_requests_and_are_tried_again() {
    for (limit, count) in [(0, 2), (1, 2), (0, 3)] {
        let backend = with_pods(limit, count);
        let [good, broken, _] = serve(&backend, 4, 40, |pod| if pod == 0 { GOOD } else { BROKEN }).await;
        assert!(broken <= 20 && good > 150, "{broken} and {good} with a limit of {limit} and {count} pods");
        let [good, healed, _] = serve(&backend, 4, 90, |_| GOOD).await;
        assert!(healed > good / 3, "{healed} and {good}");
    }
}

#[tokio::test(start_paused = true)]
async fn pods_that_fail_alike_keep_their_shares() {
    for percent in [5, 30, 100] {
        let outcome = || if fastrand::u8(..100) < percent { RequestOutcome::Failure } else { RequestOutcome::Success };
        let counts = serve(&with_pods(0, 3), 6, 20, |_| Some((20, outcome()))).await;
        assert!(counts.iter().all(|count| (1700..2300).contains(count)), "{counts:?} at {percent}%");
    }
}

#[tokio::test(start_paused = true)]
async fn ejected_pods_serve_when_there_are_no_others() {
    let backend = with_pods(1, 2);
    serve(&backend, 2, 3, |pod| if pod == 0 { GOOD } else { BROKEN }).await;
    backend.set_instances(pods([1]));
    assert_eq!(Request::to(&backend).port(), Some(1));

    let backend = with_pods(0, 2);
    serve(&backend, 2, 3, |_| GOOD).await;
    assert_eq!(serve(&backend, 2, 10, |_| None).await.iter().sum::<u32>(), 10);
}

#[tokio::test(start_paused = true)]
async fn one_slow_request_takes_no_pod_out_of_service() {
    let backend = with_pods(10, 2);
    serve(&backend, 4, 2, |_| GOOD).await;
    let _slow = backend.acquire(RequestSummary::default(), &mut None).await.unwrap().unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let [first, second, _] = serve(&backend, 12, 5, |_| GOOD).await;
    assert!(first.min(second) > 100, "{first} and {second}");
}

#[tokio::test(start_paused = true)]
async fn pod_that_fails_after_its_heads_gets_few_requests() {
    let (backend, mut broken) = (with_pods(0, 2), 0);
    for _ in 0..400 {
        let mut lease = backend.acquire(RequestSummary::default(), &mut None).await.unwrap().unwrap();
        tokio::time::sleep(Duration::from_millis(50)).await;
        lease.record(RequestOutcome::Success);
        if lease.instance.id == "1" {
            lease.record_late_failure();
            broken += 1;
        }
    }
    assert!((6..20).contains(&broken), "{broken}");
}
