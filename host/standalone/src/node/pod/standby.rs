//! Gives a pod's standby its two inputs: the proxy's holds, and the scaling loop's order.

use std::{net::Ipv4Addr, sync::Arc, time::SystemTime};

use anyhow::Context;
use ebb_api::{autoscaling::PodAutoscaler, keys};
use ebb_kube::{Key, Summaries};
use ebb_link::{MutualTls, Principal, ROOT_LIFE, standby::Order};
use ebb_pod::standby::Standby;
use tokio::task::JoinSet;

use crate::node::pod::local_pod::LocalPod;

/// It outlasts restarts of the containers, so that a request that waits for a wake is served after one.
#[derive(Default)]
pub struct PodStandby {
    pub state: Standby,
    inputs: JoinSet<()>,
}

impl PodStandby {
    /// Must succeed before the pod becomes ready. A pod that cannot stand by gets no order, and so never sleeps.
    pub async fn ensure_inputs(&mut self, pod: &LocalPod) -> anyhow::Result<()> {
        let helper = pod.template.helper.as_ref().filter(|helper| helper.standby.is_some());
        let Some(helper) = helper.filter(|_| self.inputs.is_empty()) else { return Ok(()) };
        let revision = pod.metadata.labels.as_ref().and_then(|labels| labels.get(keys::REVISION));
        let revision = pod.key.sibling(revision.context("the pod has no Revision")?);
        let principal = Principal::Revision(&helper.revision_uid);
        let tls = MutualTls::new(&pod.node.authority.issue(principal, SystemTime::now(), ROOT_LIFE)?)?;
        let listener = ebb_net::listen((Ipv4Addr::LOCALHOST, 0).into()).context("cannot open a port for wakes")?;
        pod.status.set_port(keys::WAKE_PORT, listener.local_addr()?.port()).await;
        self.inputs.spawn(self.state.clone().serve(listener, tls));
        self.inputs.spawn(follow_orders(pod.node.orders.clone(), revision, self.state.clone()));
        Ok(())
    }
}

async fn follow_orders(orders: Arc<Summaries<PodAutoscaler, Option<Order>>>, revision: Key, standby: Standby) {
    let mut changes = orders.changes();
    changes.mark_changed();
    while changes.changed().await.is_ok() {
        if let Some(order) = orders.get(&revision).flatten() {
            standby.set_order(order);
        }
    }
}
