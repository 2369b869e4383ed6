//! How a rollout strategy is called and its answer bounded, with no clock and no I/O.

pub mod bundled;
mod rollout;
#[cfg(test)]
mod tests;
mod totals;

pub use self::{
    rollout::{Reading, Rollout, Stage, decide},
    totals::Totals,
};
