//! Starts and stops the exporters as `config-observability` changes.

use std::{net::IpAddr, sync::Arc, time::Duration};

use ebb_api::config::{Config, LOGGING, Metrics, OBSERVABILITY, Observability};
use ebb_kube::{config_map, exit_on_panic};
use kube::Client;
use parking_lot::RwLock;
use tokio::time::timeout;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    Identity, RequestSinks, RequestSwitches, Role, logs,
    metrics::{Group, Reader, Snapshot},
    otlp,
    queue::LossyQueue,
    registry::Registry,
    request_log,
};

/// How long a stopping process waits for its last exports.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Make one for the process.
pub struct Telemetry {
    pub switches: RequestSwitches,
    registry: Arc<Registry>,
    settings: RwLock<Observability>,
    exporters: TaskTracker,
    stop: CancellationToken,
}

/// Has the default settings, and watches no config map.
impl Default for Telemetry {
    fn default() -> Self {
        Self::new(Identity::default())
    }
}

impl Telemetry {
    fn new(identity: Identity) -> Self {
        let (switches, settings, exporters, stop) = Default::default();
        Self { switches, registry: Arc::new(Registry::new(identity)), settings, exporters, stop }
    }

    /// Watches `config-observability` and `config-logging` from now on.
    pub fn start(client: Client, identity: Identity) -> Arc<Self> {
        let telemetry = Arc::new(Self::new(identity));
        telemetry.exporters.spawn(exit_on_panic("the watch of telemetry's settings", telemetry.clone().run(client)));
        telemetry
    }

    /// `source` is called for each scrape and each export, on a thread that may block.
    pub fn collect(&self, group: Group, source: impl Fn(&mut Snapshot) + Send + Sync + 'static) {
        self.registry.register(group, Box::new(source));
    }

    /// Every metric that is switched on. Blocks.
    pub(crate) fn scrape(&self, scraper: Option<IpAddr>) -> Snapshot {
        let settings = self.settings.read().clone();
        self.registry.snapshot(Reader::Scraper(scraper), |group| *group.settings(&settings) != Metrics::Off)
    }

    /// Sends what is still queued, unless that takes long.
    pub async fn finish(&self) {
        self.stop.cancel();
        self.exporters.close();
        let _ = timeout(FLUSH_TIMEOUT, self.exporters.wait()).await;
    }

    async fn run(self: Arc<Self>, client: Client) {
        let (role, mut pushers) = (self.registry.identity.role, Vec::new());
        let levels = config_map::watch(&client, LOGGING, |config| logs::set_levels(role, &config.logging));
        let exports = config_map::watch(&client, OBSERVABILITY, |Config { observability: wanted, .. }| {
            if std::mem::replace(&mut *self.settings.write(), wanted.clone()) != wanted {
                self.switches.set(wanted.request_metrics != Metrics::Off, self.start_request_sinks(&wanted));
                let groups = [Group::Requests, Group::System].into_iter();
                pushers = groups.filter_map(|group| self.start_pusher(group, &wanted)).collect();
            }
        });
        self.stop.run_until_cancelled(async { tokio::join!(levels, exports) }).await;
        // Closing the queues lets their exporters finish.
        self.switches.set(true, RequestSinks::default());
        for pusher in pushers {
            let _ = pusher.await;
        }
    }

    fn start_request_sinks(&self, wanted: &Observability) -> RequestSinks {
        if !self.serves_requests() {
            return RequestSinks::default();
        }
        let Registry { identity, dropped, .. } = &*self.registry;
        let spans = wanted.tracing.as_ref().map(|tracing| {
            let (queue, spans) = LossyQueue::new(&dropped.traces);
            let (to, dropped) = (tracing.to.clone(), dropped.traces.clone());
            self.exporters.spawn(exit_on_panic(
                "an exporter",
                otlp::export_spans(identity.clone(), to, spans, dropped, self.stop.clone()),
            ));
            (queue, tracing.rate)
        });
        let lines = wanted.request_log.as_ref().map(|log| {
            let (queue, records) = LossyQueue::new(&dropped.request_log);
            let (format, dropped) = (log.format.clone(), dropped.request_log.clone());
            self.exporters
                .spawn(exit_on_panic("an exporter", request_log::write(identity.clone(), format, records, dropped)));
            (queue, log.clone())
        });
        RequestSinks { spans, lines }
    }

    fn start_pusher(&self, group: Group, wanted: &Observability) -> Option<AbortOnDropHandle<()>> {
        let Metrics::Pushed { to, every } = group.settings(wanted).clone() else { return None };
        let push = otlp::push_metrics(self.registry.clone(), group, to, every, self.stop.clone());
        (group == Group::System || self.serves_requests())
            .then(|| AbortOnDropHandle::new(tokio::spawn(exit_on_panic("an exporter", push))))
    }

    fn serves_requests(&self) -> bool {
        matches!(self.registry.identity.role, Role::Proxy | Role::Standalone)
    }
}
