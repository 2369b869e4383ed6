//! Reports the pod's state to the controller.

use std::{convert::Infallible, sync::Arc, time::Duration};

use ebb_link::{
    Error, Identity, InstanceState, Reconnect,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use tokio::time::sleep;

use crate::state::{Pod, State};

const RECONNECT: Reconnect = Reconnect::new(Duration::from_millis(20), Duration::from_secs(5), HEARTBEAT);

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
    let mut channel = pod.tls.connect_link(&pod.settings.controller, identity).await?;
    let instance_state = |state: &State| match state {
        State { stopping: true, .. } => InstanceState::Stopping,
        _ if !pod.settings.announce => InstanceState::Unknown,
        State { ready: true, .. } => InstanceState::Ready,
        State { ready: false, .. } => InstanceState::Unready,
    };
    loop {
        let state = instance_state(&pod.state.borrow());
        channel.sender.send(&FromHelper::State { state }).await?;
        tokio::select! {
            () = pod.until(|now| instance_state(now) != state) => {}
            () = sleep(HEARTBEAT) => {}
            message = channel.receiver.receive::<ToHelper>() => {
                if message? == ToHelper::Drained {
                    pod.state.send_modify(|state| state.drained = true);
                }
            }
        }
    }
}
