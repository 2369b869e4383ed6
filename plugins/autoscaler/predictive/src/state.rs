//! What one decision leaves for the next, and its encoding: at most 744 bytes, and then the state of `kpa`.

use crate::gaps::Gaps;

/// Tells this layout from another version's or another policy's.
const MAGIC: [u8; 4] = *b"prd1";

#[derive(Default)]
pub struct State {
    /// When the last load ended, in seconds since the Unix epoch.
    pub busy_second: Option<u64>,
    pub gaps: Gaps,
}

impl State {
    pub fn encode(&self, kpa: &[u8]) -> Vec<u8> {
        let used = || (0..=u8::MAX).zip(&self.gaps.weights).filter(|(_, weight)| **weight > 0);
        let mut bytes = MAGIC.to_vec();
        bytes.extend(self.busy_second.unwrap_or(u64::MAX).to_le_bytes());
        bytes.extend(self.gaps.halved_second.to_le_bytes());
        bytes.push(used().count() as u8);
        for (bin, weight) in used() {
            bytes.push(bin);
            bytes.extend(weight.to_le_bytes());
        }
        bytes.extend(kpa);
        bytes
    }

    /// Also returns the state of `kpa`. Foreign bytes go to it, since it knows its own.
    pub fn decode(bytes: &[u8]) -> (Self, &[u8]) {
        Self::decode_own(bytes).unwrap_or_else(|| (Self::default(), bytes))
    }

    fn decode_own(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (busy, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (halved, rest) = rest.split_first_chunk()?;
        let (used, rest) = rest.split_first()?;
        let (bins, kpa) = rest.split_at_checked(usize::from(*used) * 3)?;

        let mut gaps = Gaps { halved_second: u64::from_le_bytes(*halved), ..Gaps::default() };
        for [bin, weight @ ..] in bins.as_chunks::<3>().0 {
            *gaps.weights.get_mut(usize::from(*bin))? = u16::from_le_bytes(*weight);
        }
        let busy_second = Some(u64::from_le_bytes(*busy)).filter(|second| *second != u64::MAX);
        Some((Self { busy_second, gaps }, kpa))
    }
}
