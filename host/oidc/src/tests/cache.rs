//! When keys are fetched, on a paused clock.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use super::{AUDIENCE, ISSUER, Signer, keys};
use crate::{
    Error, FetchError, Verifier,
    issuers::{FETCH_TIMEOUT, IDLE_TIMEOUT, Issuers, MAX_ISSUERS, MIN_FETCH_INTERVAL, REFRESH_INTERVAL},
};

#[derive(Default)]
struct Provider {
    /// With none, it never answers.
    keys: Vec<Value>,
    fetches: usize,
}

fn start(signer: &Signer) -> (Verifier, Arc<Mutex<Provider>>) {
    let provider = Arc::new(Mutex::new(Provider { keys: vec![signer.jwk()], fetches: 0 }));
    let shared = provider.clone();
    let fetch = move |_| {
        shared.lock().fetches += 1;
        let published = shared.lock().keys.clone();
        let delay = if published.is_empty() { Duration::MAX } else { Duration::from_secs(1) };
        sleep(delay).map(move |()| Ok(keys(&published))).boxed()
    };
    (Verifier(Issuers::new(fetch)), provider)
}

async fn check(verifier: &Verifier, signer: &Signer, issuer: &str) -> Result<(), Error> {
    verifier.verify(&signer.token(issuer), issuer, AUDIENCE).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn many_tokens_share_a_fetch_and_unknown_keys_cause_few() {
    let (known, unknown) = (Signer::new("a"), Signer::new("b"));
    let (verifier, provider) = start(&known);
    assert_eq!(verifier.verify(&known.token("https://other.example.com"), ISSUER, AUDIENCE).await, Err(Error::Issuer));
    assert_eq!(provider.lock().fetches, 0);

    assert!(join_all((0..20).map(|_| check(&verifier, &known, ISSUER))).await.iter().all(Result::is_ok));
    assert_eq!(check(&verifier, &unknown, ISSUER).await, Err(Error::UnknownKey));
    sleep(MIN_FETCH_INTERVAL * 2).await;
    assert_eq!((check(&verifier, &known, ISSUER).await, provider.lock().fetches), (Ok(()), 1));

    for _ in 0..3 {
        let results = join_all((0..20).map(|_| check(&verifier, &unknown, ISSUER))).await;
        assert!(results.iter().all(|result| *result == Err(Error::UnknownKey)));
    }
    assert_eq!(provider.lock().fetches, 2);
}

#[tokio::test(start_paused = true)]
async fn a_new_key_works_at_once_and_a_withdrawn_one_ends_with_the_refresh() {
    let (old, new) = (Signer::new("a"), Signer::new("b"));
    let (verifier, provider) = start(&old);
    check(&verifier, &old, ISSUER).await.unwrap();
    sleep(MIN_FETCH_INTERVAL).await;
    provider.lock().keys.push(new.jwk());
    assert_eq!(check(&verifier, &new, ISSUER).await, Ok(()));

    provider.lock().keys.remove(0);
    assert_eq!(check(&verifier, &old, ISSUER).await, Ok(()));
    sleep(REFRESH_INTERVAL + FETCH_TIMEOUT).await;
    assert_eq!(check(&verifier, &old, ISSUER).await, Err(Error::UnknownKey));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_is_down_locks_out_only_unknown_keys() {
    let (known, unknown) = (Signer::new("a"), Signer::new("b"));
    let (verifier, provider) = start(&known);
    check(&verifier, &known, ISSUER).await.unwrap();
    provider.lock().keys.clear();
    for _ in 0..4 {
        sleep(IDLE_TIMEOUT / 2).await;
        let error = check(&verifier, &unknown, ISSUER).await.unwrap_err();
        assert!(error.is_unavailable() && error == Error::Fetch(FetchError::Timeout), "{error}");
        assert_eq!(check(&verifier, &known, ISSUER).now_or_never(), Some(Ok(())));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unused_issuer_is_no_longer_fetched() {
    let signer = Signer::new("a");
    let (verifier, provider) = start(&signer);
    check(&verifier, &signer, ISSUER).await.unwrap();
    sleep(IDLE_TIMEOUT + REFRESH_INTERVAL * 2).await;
    provider.lock().fetches = 0;
    sleep(IDLE_TIMEOUT).await;
    assert_eq!(provider.lock().fetches, 0);
    assert_eq!(check(&verifier, &signer, ISSUER).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn past_the_limit_a_new_issuer_replaces_only_one_that_is_not_in_use() {
    let signer = Signer::new("a");
    let (verifier, _) = start(&signer);
    let issuers: Vec<_> = (0..MAX_ISSUERS).map(|index| format!("{ISSUER}/{index}")).collect();
    assert!(join_all(issuers.iter().map(|issuer| check(&verifier, &signer, issuer))).await.iter().all(Result::is_ok));
    sleep(MIN_FETCH_INTERVAL).await;
    assert_eq!(check(&verifier, &signer, ISSUER).await, Err(Error::TooManyIssuers(MAX_ISSUERS)));

    sleep(REFRESH_INTERVAL + FETCH_TIMEOUT).await;
    check(&verifier, &signer, &issuers[0]).await.unwrap();
    assert_eq!(check(&verifier, &signer, ISSUER).await, Ok(()));
    assert!(verifier.0.cached(&issuers[0]).is_some());
    assert_eq!(issuers.iter().filter(|issuer| verifier.0.cached(issuer).is_none()).count(), 1);
}
