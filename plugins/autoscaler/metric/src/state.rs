//! What one decision leaves for the next: whether the metric showed work, and then the state of `kpa`.

/// Tells this layout from another version's or another policy's.
const MAGIC: [u8; 4] = *b"met1";

/// Whether the metric shows anything to do.
#[derive(Clone, Copy)]
pub enum Work {
    None,
    Present,
    /// At this time, in milliseconds since the Unix epoch, and the cool-down is running.
    Ended(u64),
}

pub fn encode(work: Work, kpa: &[u8]) -> Vec<u8> {
    let (tag, time_ms) = match work {
        Work::None => (0, 0),
        Work::Present => (1, 0),
        Work::Ended(time_ms) => (2, time_ms),
    };
    [&MAGIC[..], &[tag], &time_ms.to_le_bytes(), kpa].concat()
}

/// Also returns the state of `kpa`. Bytes in another layout go to `kpa` whole, since it may have written them.
pub fn decode(bytes: &[u8]) -> (Work, &[u8]) {
    match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk::<9>) {
        Some(([1, ..], kpa)) => (Work::Present, kpa),
        Some(([2, time @ ..], kpa)) => (Work::Ended(u64::from_le_bytes(*time)), kpa),
        Some((_, kpa)) => (Work::None, kpa),
        None => (Work::None, bytes),
    }
}
