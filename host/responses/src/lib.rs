//! Counts responses by their time and status. The proxy, the controller and the simulator share these types, so a policy
//! sees the same figures in each.

mod distribution;
mod history;
mod responses;

pub use distribution::Distribution;
pub use history::{History, MAX_SECONDS};
pub use responses::{Responses, Statuses};
