//! What each named plugin has used. The counts last as long as some version of the plugin is loaded.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use crate::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub calls: u64,
    /// Wall-clock time, including instantiation.
    pub time: Duration,
    /// The most that any one call has used.
    pub peak_memory_bytes: usize,
    pub failures: Failures,
}

/// Failed calls, by the limit that they exceeded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failures {
    pub time: u64,
    pub memory: u64,
    pub output: u64,
    /// Every other failure.
    pub trap: u64,
}

#[derive(Clone, Default)]
pub(crate) struct UsageRecorder(Arc<Mutex<Usage>>);

impl UsageRecorder {
    pub fn record_call(&self, time: Duration, memory_bytes: usize) {
        let mut usage = self.0.lock();
        usage.calls += 1;
        usage.time += time;
        usage.peak_memory_bytes = usage.peak_memory_bytes.max(memory_bytes);
    }

    /// Returns the error.
    pub fn record_failure(&self, error: Error) -> Error {
        let failures = &mut self.0.lock().failures;
        *match error {
            Error::TimedOut { .. } => &mut failures.time,
            Error::OutOfMemory { .. } => &mut failures.memory,
            Error::OutputTooLarge { .. }
            | Error::StateTooLarge { .. }
            | Error::HistoryTooLong { .. }
            | Error::QueriesTooLarge => &mut failures.output,
            _ => &mut failures.trap,
        } += 1;
        error
    }
}

#[derive(Default)]
pub(crate) struct UsageByName(Mutex<BTreeMap<String, Weak<Mutex<Usage>>>>);

impl UsageByName {
    pub fn recorder(&self, name: &str) -> UsageRecorder {
        let mut by_name = self.0.lock();
        by_name.retain(|_, usage| usage.strong_count() > 0);
        let usage = by_name.get(name).and_then(Weak::upgrade).unwrap_or_default();
        by_name.insert(name.into(), Arc::downgrade(&usage));
        UsageRecorder(usage)
    }

    pub fn read(&self) -> Vec<(String, Usage)> {
        self.0.lock().iter().filter_map(|(name, usage)| Some((name.clone(), *usage.upgrade()?.lock()))).collect()
    }
}
