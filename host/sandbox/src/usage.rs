//! What each named plugin has used. An account lasts as long as some version of its plugin is loaded.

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
    /// On the wall's clock, with the making of each instance.
    pub time: Duration,
    /// The most that one call has had.
    pub peak_memory_bytes: usize,
    pub failures: Failures,
}

/// By the limit that was passed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failures {
    pub time: u64,
    pub memory: u64,
    pub output: u64,
    /// Any other.
    pub trap: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Account(Arc<Mutex<Usage>>);

impl Account {
    pub fn charge(&self, time: Duration, memory_bytes: usize) {
        let mut usage = self.0.lock();
        usage.calls += 1;
        usage.time += time;
        usage.peak_memory_bytes = usage.peak_memory_bytes.max(memory_bytes);
    }

    pub fn fail(&self, error: Error) -> Error {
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
pub(crate) struct Ledger(Mutex<BTreeMap<String, Weak<Mutex<Usage>>>>);

impl Ledger {
    pub fn open(&self, name: &str) -> Account {
        let mut accounts = self.0.lock();
        accounts.retain(|_, account| account.strong_count() > 0);
        let account = accounts.get(name).and_then(Weak::upgrade).unwrap_or_default();
        accounts.insert(name.into(), Arc::downgrade(&account));
        Account(account)
    }

    pub fn read(&self) -> Vec<(String, Usage)> {
        self.0.lock().iter().filter_map(|(name, account)| Some((name.clone(), *account.upgrade()?.lock()))).collect()
    }
}
