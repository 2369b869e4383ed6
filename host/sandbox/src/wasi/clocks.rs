//! Clocks that move only when the plugin sleeps, so that a call's result depends on its input alone.

use std::time::Duration;

use wasmtime::{Result, component::Resource};
use wasmtime_wasi::p2::{
    DynPollable,
    bindings::clocks::{
        monotonic_clock,
        wall_clock::{self, Datetime},
    },
};

use super::io::ready;
use crate::call::Call;

/// Some language runtimes take a monotonic time of zero for a broken clock.
const MONOTONIC_START: Duration = Duration::from_secs(1);

impl monotonic_clock::Host for Call {
    fn now(&mut self) -> Result<u64> {
        Ok(MONOTONIC_START.saturating_add(self.deadline.slept()).as_nanos().try_into()?)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, instant: u64) -> Result<Resource<DynPollable>> {
        let now = self.now()?;
        self.subscribe_duration(instant.saturating_sub(now))
    }

    /// A plugin has nothing else to wait for, so setting a timer counts as sleeping until it fires.
    fn subscribe_duration(&mut self, nanoseconds: u64) -> Result<Resource<DynPollable>> {
        self.deadline.sleep(Duration::from_nanos(nanoseconds))?;
        Ok(ready())
    }
}

impl wall_clock::Host for Call {
    fn now(&mut self) -> Result<Datetime> {
        let now = self.now.saturating_add(self.deadline.slept());
        Ok(Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> Result<Datetime> {
        Ok(Datetime { seconds: 0, nanoseconds: 1 })
    }
}
