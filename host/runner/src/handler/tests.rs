//! Runs real components of WASI 0.2 and 0.3 against servers on loopback.

mod features;
mod harness;
mod limits;
mod outbound;
mod sockets;
