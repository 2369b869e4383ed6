//! What one decision leaves for the next, and its encoding: under 4 KiB, and then the state of `kpa`.

use crate::gaps::{Cell, Gaps};

/// Tells this layout from another version's or another policy's.
const MAGIC: [u8; 4] = *b"prd1";

/// Times are seconds since the Unix epoch.
#[derive(Default)]
pub struct State {
    /// When the last burst began.
    pub burst_second: u64,
    /// When the last load ended.
    pub busy_second: Option<u64>,
    pub gaps: Gaps,
}

impl State {
    pub fn burst_seconds(&self) -> u64 {
        self.busy_second.unwrap_or(0).saturating_sub(self.burst_second)
    }

    pub fn encode(&self, kpa: &[u8]) -> Vec<u8> {
        let times = [self.burst_second, self.busy_second.unwrap_or(u64::MAX), self.gaps.halved_second];
        let cells = Vec::from_iter(self.gaps.cells.iter().map(|&Cell { age, bin, weight }| {
            let [low, high] = weight.to_le_bytes();
            [age, bin, low, high]
        }));
        let length = (cells.len() as u16).to_le_bytes();
        [&MAGIC, times.map(u64::to_le_bytes).as_flattened(), &length, cells.as_flattened(), kpa].concat()
    }

    /// Also returns the state of `kpa`. Bytes in another layout go to `kpa` whole, since it may have written them.
    pub fn decode(bytes: &[u8]) -> (Self, &[u8]) {
        Self::try_decode(bytes).unwrap_or_else(|| (Self::default(), bytes))
    }

    fn try_decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (burst, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (busy, rest) = rest.split_first_chunk()?;
        let (halved, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (cells, kpa) = rest.split_at_checked(usize::from(u16::from_le_bytes(*length)) * 4)?;

        let cell = |&[age, bin, low, high]: &[u8; 4]| Cell { age, bin, weight: u16::from_le_bytes([low, high]) };
        let cells = cells.as_chunks().0.iter().map(cell).collect();
        let state = Self {
            burst_second: u64::from_le_bytes(*burst),
            busy_second: Some(u64::from_le_bytes(*busy)).filter(|second| *second != u64::MAX),
            gaps: Gaps { cells, halved_second: u64::from_le_bytes(*halved) },
        };
        Some((state, kpa))
    }
}
