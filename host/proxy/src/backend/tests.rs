mod affinity;
mod handover;
mod health;
mod standby;

use std::time::Duration;

use ebb_api::serving::RevisionSpec;
use futures::{FutureExt, future::BoxFuture};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::advance;

use super::*;
use crate::queue_budget::MAX_QUEUED_REQUESTS;

fn backend(limit: i64) -> (Arc<Backend>, Arc<Mutex<Vec<BackendEvent>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let (log, spec) = (events.clone(), RevisionSpec { container_concurrency: Some(limit), ..RevisionSpec::default() });
    (Backend::new(RevisionLabels::default(), "uid".into(), (&spec).into(), move |event| log.lock().push(event)), events)
}

fn pods(ports: impl IntoIterator<Item = u16>) -> HashMap<String, SocketAddr> {
    ports.into_iter().map(|port| (port.to_string(), ([127, 0, 0, 1], port).into())).collect()
}

type Acquired = Result<Option<Lease>, RequestError>;

struct Request(BoxFuture<'static, Acquired>, Option<Acquired>);

impl Request {
    fn to(backend: &Arc<Backend>) -> Self {
        let backend = backend.clone();
        let mut request =
            Self(async move { backend.acquire(RequestSummary::default(), &mut None).await }.boxed(), None);
        request.port();
        request
    }

    /// The pod that it has been given.
    fn port(&mut self) -> Option<u16> {
        if self.1.is_none() {
            self.1 = (&mut self.0).now_or_never();
        }
        Some(self.1.as_ref()?.as_ref().ok()?.as_ref()?.instance.endpoint.socket_address()?.port())
    }
}

#[test]
fn requests_wait_in_order_for_whichever_pod_is_free_first() {
    let (backend, events) = backend(1);
    let [mut first, abandoned, mut second, mut third] = [(); 4].map(|()| Request::to(&backend));
    assert_eq!(*events.lock(), [BackendEvent::QueueGrew]);
    drop(abandoned);
    assert_eq!(backend.take_demand().queued, 3);

    backend.set_instances(pods([1]));
    assert_eq!([first.port(), second.port(), third.port()], [Some(1), None, None]);
    backend.set_instances(pods([1, 2]));
    assert_eq!([second.port(), third.port()], [Some(2), None]);
    drop(first);
    assert_eq!(third.port(), Some(1));
}

#[tokio::test(start_paused = true)]
async fn health_check_takes_no_slot_and_fails_after_a_long_wait_for_pods() {
    let (backend, _) = backend(1);
    backend.set_instances(pods([1]));
    let check = backend.acquire_for_check().await.unwrap();
    assert!(Request::to(&backend).port().is_some() && backend.acquire_for_check().now_or_never().is_none());
    backend.set_instances(pods([]));
    assert!(backend.is_busy("1"));
    drop(check);

    for is_healthy in [true, true, false] {
        backend.set_status(false, true);
        assert_eq!(backend.acquire_for_check().await.is_ok(), is_healthy);
        advance(MAX_HEALTHY_START / 2).await;
    }
}

#[test]
fn full_queue_and_deleted_revision_refuse() {
    let (backend, _) = backend(0);
    let mut waiting: Vec<_> = (0..MAX_QUEUED_REQUESTS).map(|_| Request::to(&backend)).collect();
    assert!(matches!(Request::to(&backend).1, Some(Err(RequestError::QueueFull))));
    backend.close();
    waiting[0].port();
    assert!(matches!(waiting[0].1, Some(Err(RequestError::NoRevision))));
}

#[test]
fn removed_pod_is_busy_until_its_last_request_ends() {
    let (backend, events) = backend(0);
    backend.set_instances(pods([1]));
    let [first, second] = [(); 2].map(|()| Request::to(&backend));
    backend.set_instances(pods([]));
    drop(first);
    assert!(backend.is_busy("1") && events.lock().is_empty());
    drop(second);
    assert!(!backend.is_busy("1"));
    assert_eq!(*events.lock(), [BackendEvent::InstanceIdle]);
}

#[tokio::test(start_paused = true)]
async fn load_is_weighted_by_time_and_counts_the_queue() {
    let (backend, _) = backend(1);
    backend.set_instances(pods([1]));
    let (_running, queued) = (Request::to(&backend), Request::to(&backend));
    advance(Duration::from_millis(250)).await;
    drop(queued);
    advance(Duration::from_millis(750)).await;
    let load = backend.take_load().unwrap();
    assert_eq!((load.concurrency, load.requests, load.busy), (1.25, 2.0, vec!["1".into()]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_pod_passes_its_limit_and_no_request_waits_beside_a_free_slot(steps in prop::collection::vec((0..4, 0..8_u16), 0..80)) {
        let (backend, _) = backend(2);
        let (mut requests, mut serving) = (Vec::<Request>::new(), Vec::new());
        for (action, number) in steps {
            match action {
                0 if !requests.is_empty() => drop(requests.remove(usize::from(number) % requests.len())),
                1 => {
                    serving = (0..3).filter(|bit| number >> bit & 1 == 1).collect();
                    backend.set_instances(pods(serving.clone()));
                }
                _ => requests.push(Request::to(&backend)),
            }
            let ports: Vec<_> = requests.iter_mut().map(Request::port).collect();
            let count = |port| ports.iter().filter(|found| **found == port).count();
            prop_assert!((0..3).all(|port| count(Some(port)) <= 2));
            prop_assert!(count(None) == 0 || serving.iter().all(|port| count(Some(*port)) == 2));
            let demand = backend.take_demand();
            prop_assert_eq!((demand.queued + demand.in_flight) as usize, requests.len());
        }
    }
}
