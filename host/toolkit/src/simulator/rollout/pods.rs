//! One revision's pods, second by second.

use ebb_api::rollout::PodLimit;
use ebb_sandbox::rollout::{Phase, Pods};

/// How long a pod takes up room after it was told to end.
const STOP_SECONDS: u64 = 2;

#[derive(Default)]
pub struct Deployment {
    /// The second in which each pod is, or would be, ready. The oldest comes first.
    pods: Vec<u64>,
    /// The second in which each ending pod is gone.
    stopping: Vec<u64>,
    lacks_room: bool,
    crashes: bool,
    has_crashed: bool,
    was_ready: bool,
}

impl Deployment {
    pub fn running(count: u32) -> Self {
        Self { pods: vec![0; count as usize], was_ready: true, ..Self::default() }
    }

    pub fn new(crashes: bool) -> Self {
        Self { crashes, ..Self::default() }
    }

    /// `wanted` is the count without a limit, and `room` what the other revision leaves.
    pub fn scale(&mut self, wanted: u32, limit: PodLimit, room: usize, second: u64, startup_seconds: u64) {
        let count = wanted.max(limit.min).min(limit.max.unwrap_or(u32::MAX)) as usize;
        self.stopping.retain(|gone| *gone > second);
        self.stopping.extend(self.pods.drain(count.min(self.pods.len())..).map(|_| second + STOP_SECONDS));
        let fitting = count.min(room.saturating_sub(self.stopping.len())).max(self.pods.len());
        self.pods.resize(fitting, second + startup_seconds);
        self.lacks_room = fitting < count;
        self.has_crashed |= self.crashes && self.pods.iter().any(|ready| *ready <= second);
        self.was_ready |= self.ready(second) >= wanted.max(1);
    }

    pub fn count(&self) -> usize {
        self.pods.len() + self.stopping.len()
    }

    pub fn ready(&self, second: u64) -> u32 {
        self.pods.iter().filter(|ready| **ready <= second && !self.crashes).count() as u32
    }

    pub fn describe(&self, second: u64) -> (Phase, &'static str, Pods) {
        let (ready, stopping) = (self.ready(second), self.stopping.len() as u32);
        let starting = self.pods.len() as u32 - ready;
        let pods = Pods { ready, starting, stopping, max_scale: None, lacks_room: self.lacks_room };
        match self.was_ready {
            true => (Phase::Ready, "", pods),
            false if self.has_crashed => (Phase::Failed, "its container exits", pods),
            false => (Phase::Starting, if self.lacks_room { "there is no room for a pod" } else { "" }, pods),
        }
    }
}
