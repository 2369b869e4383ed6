//! How large a trace may be.

use anyhow::ensure;

use crate::simulator::units::grouped;

pub const MAX_BYTES: u64 = 128 << 20;
pub const MAX_DAYS: u64 = 31;
const MAX_REQUESTS: u64 = 20_000_000;
pub const MAX_REVISIONS: usize = 50_000;

/// Fails if there is no room for one more.
pub fn check_room(revisions: usize) -> anyhow::Result<()> {
    ensure!(revisions < MAX_REVISIONS, "the trace passes the limit of {} revisions", grouped(MAX_REVISIONS as u64));
    Ok(())
}

pub fn check_requests(requests: u64) -> anyhow::Result<()> {
    ensure!(requests <= MAX_REQUESTS, "the trace passes the limit of {} requests", grouped(MAX_REQUESTS));
    Ok(())
}
