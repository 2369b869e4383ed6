//! One helper's link.

use std::{convert::Infallible, time::Duration};

use ebb_kube::Key;
use ebb_link::{
    Channel, InstanceState,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use futures::future::OptionFuture;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{LinkServer, pods::HelperIdentity, sessions::SessionId};

const HEARTBEAT_TIMEOUT: Duration = HEARTBEAT.saturating_mul(3);

pub async fn serve(links: &LinkServer, session: SessionId, helper: &HelperIdentity, channel: Channel) {
    let mut instance_id = String::new();
    let Err(error) = receive_states(links, session, helper, channel, &mut instance_id).await;
    tracing::debug!("the link of pod {} ended: {error:#}", helper.pod);
    links.withdraw(&instance_id, Some(session));
}

async fn receive_states(
    links: &LinkServer,
    session: SessionId,
    helper: &HelperIdentity,
    mut channel: Channel,
    instance_id: &mut String,
) -> anyhow::Result<Infallible> {
    let mut drain_changes = links.drain_changes.subscribe();
    let (mut last_message, mut is_draining, mut has_sent_drained) = (Instant::now(), false, false);
    // Only for a pod that can stand by.
    let (mut revision, mut order_changes, mut last_order) = (None, None, None);
    loop {
        tokio::select! {
            message = timeout_at(last_message + HEARTBEAT_TIMEOUT, channel.receiver.receive()) => {
                last_message = Instant::now();
                let FromHelper::State { state } = message?? else { continue };
                let announced = links.announce(session, helper, state)?;
                *instance_id = announced.instance.id;
                revision = announced.can_stand_by.then(|| Key::new(announced.namespace, announced.revision));
                order_changes = revision.as_ref().map(|revision| links.orders.subscribe(revision));
                is_draining = state == InstanceState::Stopping && !has_sent_drained;
            }
            _ = drain_changes.changed(), if is_draining => {}
            Some(Ok(())) = OptionFuture::from(order_changes.as_mut().map(watch::Receiver::changed)) => {}
        }
        if let Some(order) = revision.as_ref().and_then(|revision| links.orders.get(revision))
            && last_order.replace(order) != Some(order)
        {
            channel.sender.send(&ToHelper::Standby { order }).await?;
        }
        if is_draining && links.is_drained(instance_id) {
            channel.sender.send(&ToHelper::Drained).await?;
            (is_draining, has_sent_drained) = (false, true);
        }
    }
}
