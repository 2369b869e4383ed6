//! The components that come with ebb.

/// `bundled://hello`.
pub const HELLO: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ebb-hello.wasm"));
