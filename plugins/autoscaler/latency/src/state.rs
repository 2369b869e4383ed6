//! What one decision leaves for the next. Under even load it changes only with a review, so the host seldom stores it.

use serde::{Deserialize, Serialize};

use crate::{app::App, budget::Budget, idle::Idle, reserve::Reserve, surge::Surge, trial::Trials};

/// Tells this layout from another version's or another policy's. Any change to a field needs a new one.
const MAGIC: [u8; 4] = *b"lat2";

/// Times are milliseconds since the Unix epoch.
#[derive(Default, Deserialize, Serialize)]
pub struct State {
    /// In seconds. What is known about late requests holds for this target only.
    pub target: f64,
    /// The responses up to this time are in `app` and `budget`.
    pub reviewed_ms: u64,
    /// The count that was there before this state, and until when it is kept for lack of measurements.
    pub inherited: Option<(u32, u64)>,
    pub ready: u32,
    /// When `ready` last rose.
    pub grown_ms: u64,
    /// The app's median time at the last review, in seconds, whether or not `app` took it in.
    pub latest_median: f32,
    pub app: App,
    pub budget: Budget,
    pub idle: Idle,
    pub reserve: Reserve,
    pub surge: Surge,
    pub trials: Trials,
}

impl State {
    pub fn encode(&self) -> Result<Vec<u8>, String> {
        postcard::to_extend(self, MAGIC.to_vec()).map_err(|error| format!("cannot encode the state: {error}"))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&MAGIC)?).ok()
    }
}
