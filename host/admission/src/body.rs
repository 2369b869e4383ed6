//! Reads the bodies of requests within a budget of memory, since any pod can reach the webhook.
//!
//! Each address has a budget of its own, so a pod that uses up its own delays no API server. Small bodies, which nearly
//! all reviews are, never wait behind large ones.

use std::{fmt::Display, net::IpAddr, time::Duration};

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use ebb_plugins::Semaphores;
use http::StatusCode;
use serde::de::DeserializeOwned;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

/// An object and its old version, each within the API server's limit of 3 MiB. The API server has each object of a
/// list converted on its own.
const MAX_BYTES: usize = 7 << 20;

const SMALL_BYTES: usize = 128 << 10;
const BYTES_PER_ADDRESS: usize = 2 * MAX_BYTES;
const LARGE_BYTES_IN_ALL: usize = 2 * BYTES_PER_ADDRESS;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub type Refusal = (StatusCode, String);

pub fn bad_request(error: impl Display) -> Refusal {
    (StatusCode::BAD_REQUEST, error.to_string())
}

pub struct Bodies {
    /// By the address, and by whether the bodies are large.
    by_address: Semaphores<(IpAddr, bool)>,
    large: Semaphores<()>,
}

/// Counts against the budget until it is dropped, which should be after whatever was parsed from it.
pub struct Received {
    bytes: Bytes,
    _permits: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
}

impl Default for Bodies {
    fn default() -> Self {
        Self { by_address: Semaphores::new(BYTES_PER_ADDRESS), large: Semaphores::new(LARGE_BYTES_IN_ALL) }
    }
}

impl Bodies {
    pub async fn read(&self, from: IpAddr, body: Body) -> Result<Received, Refusal> {
        let length = body.size_hint().exact().map_or(MAX_BYTES, |length| length.try_into().unwrap_or(usize::MAX));
        if length > MAX_BYTES {
            let message = format!("the request has {length} bytes, and the limit is {} MiB", MAX_BYTES >> 20);
            return Err((StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let is_large = length > SMALL_BYTES;
        let own = self.by_address.acquire((from, is_large), length).await;
        let shared = if is_large { Some(self.large.acquire((), length).await) } else { None };
        match timeout(READ_TIMEOUT, to_bytes(body, length)).await {
            Ok(Ok(bytes)) => Ok(Received { bytes, _permits: (own, shared) }),
            Ok(Err(error)) => Err((
                StatusCode::BAD_REQUEST,
                format!("cannot read a body of at most {} MiB: {error}", MAX_BYTES >> 20),
            )),
            Err(_) => Err((StatusCode::REQUEST_TIMEOUT, format!("the body took over {READ_TIMEOUT:?}"))),
        }
    }
}

impl Received {
    /// Blocks.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        serde_json::from_slice(&self.bytes).map_err(bad_request)
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use futures::{FutureExt, stream};

    use super::*;

    fn address(last: u8) -> IpAddr {
        [10, 0, 0, last].into()
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_is_too_large_or_too_slow_is_refused_with_the_limit() {
        let bodies = Bodies::default();
        let endless = stream::repeat_with(|| io::Result::Ok(vec![0; 1 << 20]));
        for (body, words) in [
            (Body::from(vec![0; MAX_BYTES + 1]), "has 7340033 bytes, and the limit is 7 MiB"),
            (Body::from_stream(endless), "at most 7 MiB: length limit exceeded"),
            (Body::from_stream(stream::pending::<io::Result<Bytes>>()), "took over 10s"),
        ] {
            let (_, message) = bodies.read(address(1), body).await.err().unwrap();
            assert!(message.contains(words), "{message}");
        }
    }

    #[tokio::test]
    async fn large_bodies_wait_for_memory_and_keep_no_small_one_waiting() {
        let bodies = Bodies::default();
        let read = |from, bytes| bodies.read(address(from), vec![0; bytes].into()).now_or_never().map(Result::unwrap);
        let held = [1, 1, 1, 2, 2, 3].map(|from| read(from, MAX_BYTES));
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true, true, false]);
        assert!(read(1, SMALL_BYTES).is_some() && read(3, SMALL_BYTES).is_some());
        drop(held);
        assert!(read(3, MAX_BYTES).is_some());
    }
}
