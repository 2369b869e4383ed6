//! Random numbers. A policy's follow from the time of its call, so that the call can be replayed: some languages use them
//! for the order of a map.

use wasmtime::Result;
use wasmtime_wasi::p2::bindings::random::{insecure, random};

use crate::call::{Call, MAX_RANDOM_BYTES};

impl random::Host for Call {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        match &mut self.seeded_random {
            Some(random) if length <= MAX_RANDOM_BYTES => Ok((0..length).map(|_| random.u8(..)).collect()),
            _ => self.wasi.random().get_random_bytes(length),
        }
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        match &mut self.seeded_random {
            Some(random) => Ok(random.u64(..)),
            None => self.wasi.random().get_random_u64(),
        }
    }
}

impl insecure::Host for Call {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        random::Host::get_random_bytes(self, length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        random::Host::get_random_u64(self)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{random::Host, *};
    use crate::Limits;

    #[test]
    fn only_a_call_at_a_time_repeats_its_bytes() {
        let bytes = |seconds: Option<u64>, length| {
            Call::new(Limits::POLICY, seconds.map(Duration::from_secs)).get_random_bytes(length).ok()
        };
        assert_eq!(bytes(Some(1), 16), bytes(Some(1), 16));
        assert_ne!(bytes(Some(1), 16), bytes(Some(2), 16));
        assert_ne!(bytes(None, 16), bytes(None, 16));
        assert_eq!(bytes(Some(1), MAX_RANDOM_BYTES + 1), None);
    }
}
