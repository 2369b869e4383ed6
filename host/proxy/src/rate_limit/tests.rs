use ebb_api::keys::RATE_LIMIT;
use ebb_kube::Key;
use tokio::time::advance;

use super::{buckets::MAX_PER_ROUTE, *};

struct Limited(RateLimiter, Arc<RouteRules>);

impl Limited {
    fn to(limits: &str) -> Self {
        let rules = RouteRules::new(&Key::new("team", "app"), &[(RATE_LIMIT.into(), limits.into())].into());
        Self(RateLimiter::default(), rules.unwrap())
    }

    /// How many of so many requests are let in.
    async fn admits(&self, count: usize, client: &str, key: Option<&'static str>) -> usize {
        let headers = HeaderMap::from_iter(key.map(|key| ("x-key".parse().unwrap(), HeaderValue::from_static(key))));
        let (descriptors, mut admitted) = (Descriptors::default(), 0);
        for _ in 0..count {
            admitted +=
                usize::from(self.0.admit(&self.1, client.parse().unwrap(), &headers, &descriptors).await.is_ok());
        }
        admitted
    }
}

#[tokio::test(start_paused = true)]
async fn allowance_comes_back_evenly_and_a_refused_request_uses_none() {
    let limited = Limited::to("10/m, 6/m per client");
    assert_eq!(limited.admits(50, "192.0.2.1", None).await, 6);
    assert_eq!(limited.admits(50, "192.0.2.2", None).await, 4);
    advance(Duration::from_secs(30)).await;
    assert_eq!(limited.admits(50, "192.0.2.1", None).await, 3);
    assert_eq!(limited.admits(50, "192.0.2.3", None).await, 2);
}

#[tokio::test(start_paused = true)]
async fn client_is_its_header_or_else_its_network() {
    let limited = Limited::to("2/h per header:x-key");
    for (client, key, expected) in [
        ("192.0.2.1", Some("a"), 2),
        ("192.0.2.2", Some("a"), 0),
        ("192.0.2.1", Some("b"), 2),
        ("192.0.2.1", None, 2),
        ("::ffff:192.0.2.1", Some(""), 0),
        ("2001:db8::1", None, 2),
        ("2001:db8::2", None, 0),
        ("2001:db8:0:1::1", None, 2),
    ] {
        assert_eq!(limited.admits(3, client, key).await, expected, "{client} {key:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn flood_of_new_clients_takes_bounded_memory_and_frees_no_client_at_its_limit() {
    let (buckets, period) = (Buckets::default(), Duration::from_secs(60));
    let admits = |route, bucket| buckets.charge(route, &[Charge { bucket, cost: period / 2, period }]).verdict.is_ok();
    assert_eq!([admits(1, 0), admits(1, 0), admits(1, 0)], [true, true, false]);
    assert!((1..=2 * MAX_PER_ROUTE as u64).all(|client| admits(1, client)));
    assert!(buckets.count() <= MAX_PER_ROUTE && !admits(1, 0));

    (2..40).for_each(|route| assert!(admits(route, 0)));
    buckets.expire();
    assert!(buckets.count() < MAX_PER_ROUTE / 8 && !admits(1, 0), "a Route's share shrinks as others come");
    advance(period).await;
    buckets.expire();
    assert_eq!(buckets.count(), 0);
}
