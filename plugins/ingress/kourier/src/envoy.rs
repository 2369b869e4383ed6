//! The parts of Envoy's v3 API that this plugin writes, with the names and numbers of Envoy's `.proto` files.
//!
//! The generated types of the whole API would make the plugin megabytes larger.
//!
//! An enum is an `i32` with constants. A `UInt32Value` or a `BoolValue` is a `message` of `u32` or `bool`, and a message
//! with no fields is `()`. A scalar in a `oneof` is `optional`, since choosing it counts even with its default value.

pub mod cluster;
pub mod core;
pub mod extensions;
pub mod listener;
pub mod protobuf;
pub mod route;
