//! Finds the gateways' pods without a controller: the KIngresses' statuses name the Services, and those select the pods.
//!
//! A pod counts as soon as it has an address, which is before any load balancer sends it a request.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use ebb_api::{
    access::{Gateway, GatewayRole},
    ingress::{Ingress, IngressStatus},
};
use ebb_kube::{Cache, Key, exit_on_panic};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Service;
use kube::{Client, runtime::watcher};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::AbortOnDropHandle;

use super::event::Event;
use crate::{hosts::HostTable, proxy::Proxy, trust::GatewayPods};

pub struct Gateways {
    client: Client,
    events: UnboundedSender<Event>,
    /// By KIngress.
    named: HashMap<Key, BTreeSet<Gateway>>,
    /// How many KIngresses name each gateway.
    uses: BTreeMap<Gateway, usize>,
    /// By Service.
    watches: HashMap<Key, (Arc<Cache<Service>>, AbortOnDropHandle<()>)>,
}

impl Gateways {
    pub fn new(client: Client, events: UnboundedSender<Event>) -> Self {
        Self { client, events, named: HashMap::new(), uses: BTreeMap::new(), watches: HashMap::new() }
    }

    pub fn update_ingress(&mut self, key: &Key, ingress: Option<&Ingress>, proxy: &Proxy) {
        let named = ingress.and_then(|it| it.status.as_ref()).map(IngressStatus::gateways).unwrap_or_default();
        let before = self.named.remove(key).unwrap_or_default();
        named.difference(&before).for_each(|gateway| *self.uses.entry(gateway.clone()).or_default() += 1);
        before.difference(&named).for_each(|gateway| _ = self.uses.entry(gateway.clone()).and_modify(|it| *it -= 1));
        self.uses.retain(|_, count| *count > 0);
        if named != before {
            self.update(proxy);
        }
        self.named.extend((!named.is_empty()).then(|| (key.clone(), named)));
    }

    /// Call this when `config-network` or one of the Services has changed.
    pub fn update(&mut self, proxy: &Proxy) {
        let network = proxy.network.borrow().clone();
        let allowed = network.allowed_gateways.services.iter();
        let allowed = allowed.map(|(namespace, name)| (Key::new(namespace, name), GatewayRole::OutsidePublic));
        let used = self.uses.keys().map(|gateway| (Key::new(&gateway.namespace, &gateway.name), gateway.role));
        let wanted = Vec::from_iter(used.chain(allowed));
        self.watches.retain(|watched, _| wanted.iter().any(|(key, _)| key == watched));

        let (mut selections, mut is_incomplete) = (Vec::new(), false);
        for (key, role) in wanted {
            let (cache, _) = self.watches.entry(key.clone()).or_insert_with(|| watch(&self.client, &key, &self.events));
            is_incomplete |= cache.synced().now_or_never().is_none();
            // A Service with no selector selects no pod.
            let selector =
                cache.get(&key).and_then(|it| it.spec.as_ref()?.selector.clone()).filter(|it| !it.is_empty());
            selections.extend(selector.map(|selector| GatewayPods { namespace: key.namespace, selector, role }));
        }
        let HostTable { pods, trust, .. } = &mut *proxy.hosts.write();
        trust.set_gateways(selections, pods);
        trust.is_incomplete = is_incomplete;
        (trust.proxies, trust.allowed_gateways) = (network.trusted_proxies, network.allowed_gateways.networks);
    }
}

fn watch(client: &Client, key: &Key, events: &UnboundedSender<Event>) -> (Arc<Cache<Service>>, AbortOnDropHandle<()>) {
    let (client, key, events, cache) = (client.clone(), key.clone(), events.clone(), Arc::<Cache<Service>>::default());
    let (service, mut changes) = (cache.clone(), cache.changes());
    let task = tokio::spawn(exit_on_panic("the watch of a gateway's Service", async move {
        let notify = async {
            service.synced().await;
            while events.send(Event::Gateways).is_ok() && changes.changed().await.is_ok() {}
        };
        let only = watcher::Config::default().fields(&format!("metadata.name={}", key.name));
        tokio::join!(notify, service.watch_in(&client, &key.namespace, only));
    }));
    (cache, AbortOnDropHandle::new(task))
}
