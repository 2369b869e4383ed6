//! The Plugin reconciler, with real components.

mod fixture;
mod loading;
mod polling;
mod signing;
mod tasks;

pub use self::fixture::SANDBOX;
