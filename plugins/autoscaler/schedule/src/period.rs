//! The span in which the floor stays the same. It is kept in the state, before that of `kpa`, because finding it
//! costs as much as all the rest of a call.

/// Tells this layout from another version's or another policy's.
const MAGIC: [u8; 4] = *b"sch1";

/// Times are milliseconds since the Unix epoch.
pub struct Period {
    /// A hash of the settings that the period was found with.
    pub fingerprint: u64,
    /// The index of the rule that set the floor.
    pub rule: Option<u8>,
    pub start_ms: u64,
    pub end_ms: Option<u64>,
}

impl Period {
    pub fn holds(&self, fingerprint: u64, now_ms: u64) -> bool {
        self.fingerprint == fingerprint && (self.start_ms..self.end_ms.unwrap_or(u64::MAX)).contains(&now_ms)
    }

    pub fn encode(&self, kpa: &[u8]) -> Vec<u8> {
        let numbers = [self.fingerprint, self.start_ms, self.end_ms.unwrap_or(u64::MAX)].map(u64::to_le_bytes);
        [&MAGIC, numbers.as_flattened(), &[self.rule.unwrap_or(u8::MAX)], kpa].concat()
    }

    /// Also returns the state of `kpa`. Bytes in another layout go to `kpa` whole, since it may have written them.
    pub fn decode(bytes: &[u8]) -> (Option<Self>, &[u8]) {
        Self::try_decode(bytes).map_or((None, bytes), |(period, kpa)| (Some(period), kpa))
    }

    fn try_decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (fingerprint, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (start, rest) = rest.split_first_chunk()?;
        let (end, rest) = rest.split_first_chunk()?;
        let (rule, kpa) = rest.split_first()?;
        let period = Self {
            fingerprint: u64::from_le_bytes(*fingerprint),
            rule: Some(*rule).filter(|rule| *rule != u8::MAX),
            start_ms: u64::from_le_bytes(*start),
            end_ms: Some(u64::from_le_bytes(*end)).filter(|end_ms| *end_ms != u64::MAX),
        };
        Some((period, kpa))
    }
}
