//! The inputs of the sync loop.

use std::{net::SocketAddr, sync::Arc};

use ebb_kube::Key;
use ebb_link::{
    proxy::{Announcement, FromProxy},
    runner,
};
use tokio::sync::{OwnedSemaphorePermit, mpsc::UnboundedSender};

use super::runners::RunnerId;
use crate::backend::BackendEvent;

/// A link is known by its controller's address.
pub type LinkId = SocketAddr;

/// The messages for one controller.
pub type Outbox = UnboundedSender<Arc<FromProxy>>;

pub enum Event {
    Revision(Key),
    Ingress(Key),
    /// The pods of this revision changed.
    Pods(Key),
    /// A proxy's or a controller's pod changed.
    SystemPods,
    Backend(Key, BackendEvent),
    Linked(LinkId, Outbox),
    Unlinked(LinkId),
    Announced(LinkId, Announcement),
    /// Whether a controller wants the responses of this revision.
    Measure(LinkId, Key, bool),
    /// The runner pods of this namespace changed.
    RunnerPods(String),
    RunnerLinked(RunnerId, UnboundedSender<runner::FromProxy>),
    RunnerUnlinked(RunnerId),
    /// The permit bounds how many of one runner's messages wait.
    Runner(RunnerId, runner::ToProxy, OwnedSemaphorePermit),
    /// The copy of a certificate changed.
    Certificate(Key),
    /// `config-network` changed.
    Network,
    /// A gateway's Service changed.
    Gateways,
    /// A NetworkPolicy in this namespace changed.
    Policies(String),
}
