//! The commands for the component of a Wasm Service, which is an HTTP handler.

pub mod push;
pub mod scaffold;
