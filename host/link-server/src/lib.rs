//! The controller's end of the links. It collects the proxies' load reports, passes each helper's announcements on to
//! the proxies, and tells a stopping helper when the proxies have drained its pod. The leader also links to the shared
//! runners, and gives them their revisions.

mod certificates;
mod event;
mod helper;
mod listener;
mod load;
mod orders;
mod pods;
mod proxy;
mod responses;
mod runners;
mod server;
mod sessions;
mod subscription;
mod takeover;
#[cfg(test)]
mod tests;

pub use certificates::Certificates;
pub use event::LinkEvent;
pub use load::ObservedLoad;
pub use proxy::ProxySession;
pub use runners::{RunnerLoad, RunnerSession, Runners, USAGE_REPORTS};
pub use server::LinkServer;
pub use subscription::ResponseSubscription;
