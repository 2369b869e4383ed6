//! Reports the pod's state to the controller.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ebb_link::{
    Error, Identity, InstanceState, Reconnect,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};

use crate::state::{Pod, State};

const RECONNECT: Reconnect = Reconnect::new(Duration::from_millis(20), Duration::from_secs(5), HEARTBEAT);

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(pod: Arc<Pod>) {
    let settings = &pod.settings;
    let identity = Identity::Helper {
        namespace: settings.namespace.clone(),
        pod: pod.name.clone(),
        address: pod.address,
        revision_uid: settings.revision_uid.clone(),
    };
    let mut reconnect = RECONNECT;
    loop {
        let warn =
            |error| eprintln!("cannot reach {}: {error}; this pod starts and stops more slowly", settings.controller);
        let delay = reconnect.attempt(run_link(&pod, &identity), warn).await;
        // A pod that begins to stop tries again at once, because its drain waits for the controller.
        let is_stopping = pod.state.borrow().stopping;
        tokio::select! {
            () = sleep(delay) => {}
            () = pod.until(|state| state.stopping != is_stopping) => {}
        }
    }
}

async fn run_link(pod: &Pod, identity: &Identity) -> Result<Infallible, Error> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host(&pod.settings.controller)).await.map_err(|_| Error::TimedOut)?;
    let mut controller = Vec::from_iter(found?);
    // Until the API has the pod's address, the controller believes only the address that the link comes from.
    controller.sort_by_key(|address| address.is_ipv6() != pod.address.is_ipv6());
    let mut channel = pod.tls.connect_link(&controller[..], identity).await?;
    let instance_state = |state: &State| match state {
        State { stopping: true, .. } => InstanceState::Stopping,
        _ if !pod.settings.announce => InstanceState::Unknown,
        _ if state.takes_requests() => InstanceState::Ready,
        _ => InstanceState::Unready,
    };
    loop {
        let state = instance_state(&pod.state.borrow());
        channel.sender.send(&FromHelper::State { state }).await?;
        tokio::select! {
            () = pod.until(|now| instance_state(now) != state) => {}
            () = sleep(HEARTBEAT) => {}
            message = channel.receiver.receive::<ToHelper>() => match message? {
                ToHelper::Drained => pod.state.send_modify(|state| state.drained = true),
                // A stopped app is not started in a pod that is being deleted, unless a request comes.
                ToHelper::Standby { order } if !pod.state.borrow().stopping => pod.standby.set_order(order),
                ToHelper::Standby { .. } | ToHelper::Unknown => {}
            }
        }
    }
}
