//! Tells a Service's owner in Events whom the proxies have refused, since a proxy writes nothing to the API.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_api::{keys, names};
use ebb_kube::{
    Cluster, Key,
    events::{Events, Severity},
};
use ebb_link::proxy::Refused;
use ebb_link_server::LinkEvent;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::context::Context;

const REASON: &str = "CallerRefused";

/// How often one Event may be replaced.
const INTERVAL: Duration = Duration::from_secs(60);

/// These Events have a separate queue, so that refused callers displace no other Event.
pub fn record(context: &Context) -> Arc<Events> {
    let events = Arc::<Events>::default();
    let recorder =
        Recorder { cluster: Arc::downgrade(&context.cluster), events: events.clone(), written: Mutex::default() };
    context.links.subscribe(move |event| {
        if let LinkEvent::Refused(refused) = event {
            recorder.add(refused);
        }
    });
    events
}

struct Recorder {
    cluster: Weak<Cluster>,
    events: Arc<Events>,
    /// By revision and slot.
    written: Mutex<HashMap<(Key, String), Instant>>,
}

impl Recorder {
    fn add(&self, refused: &Refused) {
        let key = Key::new(&refused.namespace, &refused.revision);
        let Some(cluster) = self.cluster.upgrade() else { return };
        let Some(revision) = cluster.revisions.get(&key) else { return };
        // One hexadecimal digit, so that an object has at most 16 of these Events however many callers it refuses.
        let slot = format!("refused-{:.1}", names::hash(&refused.caller));
        let mut written = self.written.lock();
        written.retain(|_, at| at.elapsed() < INTERVAL);
        if written.contains_key(&(key.clone(), slot.clone())) {
            return;
        }
        written.insert((key, slot.clone()), Instant::now());
        let message = format!("A request for the Revision {} got 403: {}.", refused.revision, refused.message);
        match Key::from_label(&*revision, keys::SERVICE).and_then(|service| cluster.services.get(&service)) {
            Some(service) => self.events.add(&*service, &slot, Severity::Warning, REASON, message),
            None => self.events.add(&*revision, &slot, Severity::Warning, REASON, message),
        }
    }
}

#[cfg(test)]
mod tests {
    use ebb_link::proxy::FromProxy;
    use tokio::time::sleep;

    use super::*;
    use crate::testing::{Fixture, revision, service};

    #[tokio::test(start_paused = true)]
    async fn owner_sees_refused_callers_in_a_bounded_number_of_events() {
        let fixture = Fixture::new().await;
        fixture.put(service());
        fixture.put(revision(1).label(keys::SERVICE, "app"));
        let (events, client) = (record(&fixture.context), fixture.api.client());
        tokio::spawn(async move { events.send(&client, || false).await });
        let writes_after = async |wait: Duration, callers: u32| {
            sleep(wait).await;
            for caller in 0..callers {
                let (namespace, revision) = ("team".into(), "app-00001".into());
                let refused = Refused { namespace, revision, caller: caller.to_string(), message: "why".into() };
                fixture.proxy.receive(FromProxy::Refused(refused));
            }
            sleep(Duration::from_secs(1)).await;
            fixture.api.take_writes().len()
        };
        assert_eq!(writes_after(Duration::from_secs(1), 1).await, 1);
        let event = fixture.api.all("Event").remove(0);
        assert_eq!([&event["involvedObject"]["kind"], &event["reason"]], ["Service", REASON]);
        assert_eq!(event["message"], "A request for the Revision app-00001 got 403: why.");

        assert_eq!(writes_after(Duration::ZERO, 1).await, 0);
        assert_eq!(writes_after(INTERVAL, 500).await, 16);
    }
}
