//! What ebb tells of itself: metrics, traces and logs.
//!
//! A metric lives in the thing that it measures and is read only for a [`Snapshot`], so its series end with that thing.
//! Spans and lines of the request log leave through bounded queues, which drop what does not fit.

mod context;
mod labels;
pub mod logs;
pub mod metrics;
mod otlp;
mod outbox;
mod reconciles;
mod request_log;
mod settings;
mod taps;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ebb_api::config::{Metrics, Observability};
use parking_lot::RwLock;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use crate::{
    context::{TRACEPARENT, TraceContext},
    labels::RevisionLabels,
    otlp::Span,
    reconciles::Reconciles,
    taps::{Switches, Taps},
};
use crate::{
    metrics::{Group, Metric, Snapshot},
    outbox::Losses,
};

const BUILD: Metric = Metric::new("ebb_build_info", "Always 1. Its labels say what runs.");

/// How long a stopping process waits for its last exports.
const LAST_EXPORTS: Duration = Duration::from_secs(2);

/// Which of ebb's processes this is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    Controller,
    Proxy,
    Operator,
    /// All of ebb in one.
    #[default]
    Standalone,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Controller => "controller",
            Self::Proxy => "proxy",
            Self::Operator => "operator",
            Self::Standalone => "standalone",
        }
    }
}

#[derive(Clone, Default)]
pub struct Identity {
    pub role: Role,
    pub commit: &'static str,
    pub pod: Option<String>,
}

type Source = Box<dyn Fn(&mut Snapshot) + Send + Sync>;

/// Make one for the process.
pub struct Telemetry {
    pub switches: Switches,
    identity: Identity,
    started: SystemTime,
    settings: RwLock<Observability>,
    sources: RwLock<Vec<(Group, Source)>>,
    losses: Losses,
    exporters: TaskTracker,
    stop: CancellationToken,
}

/// With the default settings, for good.
impl Default for Telemetry {
    fn default() -> Self {
        let (switches, identity, settings, sources, losses, exporters, stop) = Default::default();
        Self { switches, identity, started: SystemTime::now(), settings, sources, losses, exporters, stop }
    }
}

impl Telemetry {
    /// Follows `config-observability` and `config-logging` from now on.
    pub fn start(client: kube::Client, identity: Identity) -> Arc<Self> {
        let telemetry = Arc::new(Self { identity, ..Self::default() });
        telemetry.exporters.spawn(settings::follow(client, telemetry.clone()));
        telemetry
    }

    /// `source` is called for each scrape and each export, on a thread that may block.
    pub fn collect(&self, group: Group, source: impl Fn(&mut Snapshot) + Send + Sync + 'static) {
        self.sources.write().push((group, Box::new(source)));
    }

    /// Every metric that is switched on, as [`metrics::CONTENT_TYPE`]. Blocks.
    pub fn scrape(&self) -> String {
        let settings = self.settings.read().clone();
        self.snapshot(|group| *group.settings(&settings) != Metrics::Off).into_text()
    }

    /// Sends what is left, unless that takes long.
    pub async fn finish(&self) {
        self.stop.cancel();
        self.exporters.close();
        let _ = timeout(LAST_EXPORTS, self.exporters.wait()).await;
    }

    fn snapshot(&self, is_wanted: impl Fn(Group) -> bool) -> Snapshot {
        let mut snapshot = Snapshot::default();
        if is_wanted(Group::System) {
            let Identity { role, commit, .. } = self.identity;
            let labels = [("component", role.name()), ("version", env!("CARGO_PKG_VERSION")), ("commit", commit)];
            snapshot.gauge(&BUILD, &labels.into(), 1);
            self.losses.report(&mut snapshot);
        }
        self.sources.read().iter().filter(|(group, _)| is_wanted(*group)).for_each(|(_, source)| source(&mut snapshot));
        snapshot
    }
}
