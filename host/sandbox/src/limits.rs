//! What a plugin, and each call of it, may use.

use std::time::Duration;

const MIB: usize = 1 << 20;

/// The largest component that loads.
pub const MAX_COMPONENT_BYTES: usize = 64 * MIB;

/// The most history that a policy may ask for.
pub const MAX_HISTORY_SECONDS: u32 = 3600;

/// The most state that a decision may carry.
pub const MAX_STATE_BYTES: usize = 64 << 10;

pub const MAX_QUERIES: usize = 8;
pub const MAX_QUERY_BYTES: usize = 4 << 10;

/// The bounds on every call of a plugin, instantiation included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The total size of the component's memories and tables.
    pub memory_bytes: usize,
    /// Processor time, plus any time that the plugin asks to sleep. Waiting for a processor does not count.
    pub time: Duration,
    /// The total size of the strings and lists in the result.
    pub output_bytes: usize,
}

impl Limits {
    /// The default for scaling policies and rollout strategies.
    pub const POLICY: Self = Self { memory_bytes: 64 * MIB, time: Duration::from_millis(100), output_bytes: 4 * MIB };

    /// The default for ingress translators and build adapters.
    pub const TRANSLATION: Self = Self { time: Duration::from_secs(1), ..Self::POLICY };
}
