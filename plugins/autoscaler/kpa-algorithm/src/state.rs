//! What one decision leaves for the next, and its encoding.

use crate::peak::Peak;

/// Tells this layout from another version's, and from the state of a policy that this one stands in for.
const MAGIC: [u8; 4] = *b"kpa1";

/// Times are milliseconds since the Unix epoch.
#[derive(Debug, Default, PartialEq)]
pub struct State {
    pub decided_ms: u64,
    /// The revision was at zero with no load.
    pub asleep: bool,
    /// History before this is the silence of a revision at zero. It is 0 if no wake-up was seen.
    pub woke_ms: u64,
    /// When a pod was first seen ready since then.
    pub ready_ms: Option<u64>,
    /// Since when only the retention period has kept the last pod.
    pub idle_ms: Option<u64>,
    /// When load was last over the panic threshold, while in panic.
    pub panic_ms: Option<u64>,
    /// The highest count during this panic.
    pub panic_pods: u32,
    /// Ready pods, for the scale-down rate.
    pub ready: Peak,
    /// Counts that a queue called for.
    pub queue: Peak,
    /// Choices, for the scale-down delay.
    pub choices: Peak,
}

impl State {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(self.decided_ms.to_le_bytes());
        bytes.push(self.asleep.into());
        bytes.extend(self.woke_ms.to_le_bytes());
        for time in [self.ready_ms, self.idle_ms, self.panic_ms] {
            bytes.push(time.is_some().into());
            bytes.extend(time.into_iter().flat_map(u64::to_le_bytes));
        }
        bytes.extend(self.panic_pods.to_le_bytes());
        for Peak(entries) in [&self.ready, &self.queue, &self.choices] {
            bytes.extend((entries.len() as u16).to_le_bytes());
            for (seen_ms, count) in entries {
                bytes.extend(seen_ms.to_le_bytes());
                bytes.extend(count.to_le_bytes());
            }
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut input = Input(bytes.strip_prefix(&MAGIC)?);
        let state = Self {
            decided_ms: input.time()?,
            asleep: input.flag()?,
            woke_ms: input.time()?,
            ready_ms: input.optional_time()?,
            idle_ms: input.optional_time()?,
            panic_ms: input.optional_time()?,
            panic_pods: input.count()?,
            ready: input.peak()?,
            queue: input.peak()?,
            choices: input.peak()?,
        };
        input.0.is_empty().then_some(state)
    }
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    fn flag(&mut self) -> Option<bool> {
        self.take().map(|[byte]| byte != 0)
    }

    fn count(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn time(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn optional_time(&mut self) -> Option<Option<u64>> {
        Some(if self.flag()? { Some(self.time()?) } else { None })
    }

    fn peak(&mut self) -> Option<Peak> {
        let length = self.take().map(u16::from_le_bytes)?;
        (0..length).map(|_| Some((self.time()?, self.count()?))).collect::<Option<_>>().map(Peak)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    #[test]
    fn decodes_exactly_what_it_encoded() {
        let state = State {
            decided_ms: 1,
            asleep: true,
            woke_ms: 2,
            ready_ms: Some(0),
            idle_ms: None,
            panic_ms: Some(3),
            panic_pods: 4,
            ready: Peak(vec![(5, 6)]),
            queue: Peak(vec![]),
            choices: Peak(vec![(7, 9), (10, 8)]),
        };
        let bytes = state.encode();
        assert_eq!(State::decode(&bytes), Some(state));
        assert!((0..bytes.len()).all(|length| State::decode(&bytes[..length]).is_none()));
        assert_eq!(State::decode(&[&bytes[..], &[0]].concat()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn damaged_bytes_are_no_state_or_one_of_their_size(damage in vec((any::<Index>(), any::<u8>()), 1..4)) {
            let mut bytes = State { ready_ms: Some(1), ready: Peak(vec![(2, 3)]), ..State::default() }.encode();
            for (place, byte) in damage {
                let index = place.index(bytes.len());
                bytes[index] = byte;
            }
            if let Some(state) = State::decode(&bytes) {
                let again = state.encode();
                prop_assert_eq!(again.len(), bytes.len());
                prop_assert_eq!(State::decode(&again), Some(state));
            }
        }
    }
}
