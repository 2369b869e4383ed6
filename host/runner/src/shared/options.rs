//! What differs between a runner in a pod and one in `ebb up`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use ebb_link::{MutualTls, runner::Assignment};
use futures::future::BoxFuture;

use crate::{config::LogSink, runtime::Runtime};

/// Gets the component that an assignment names.
pub type Fetch = Arc<dyn Fn(Arc<Assignment>) -> BoxFuture<'static, anyhow::Result<Vec<u8>>> + Send + Sync>;

/// The address of a host that is not to be looked up in DNS.
pub type SharedResolver = Arc<dyn Fn(&str) -> Option<SocketAddr> + Send + Sync>;

pub struct SharedOptions {
    pub runtime: Arc<Runtime>,
    /// With the certificate of the namespace's runners.
    pub tls: MutualTls,
    /// For the revisions' volumes, which may be secret. It must hold nothing else, and is created when first needed.
    pub state_directory: PathBuf,
    /// Whether the assignments are kept there too, so that a process that restarts needs no controller.
    pub saves_assignments: bool,
    /// Takes one whole line at a time, which begins with its revision's prefix.
    pub log: LogSink,
    pub fetch: Fetch,
    pub resolver: SharedResolver,
}
