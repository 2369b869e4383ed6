//! Keeps the controller told of the pod's state.

use std::{sync::Arc, time::Duration};

use ebb_link::{
    Channel, Error, Identity, InstanceState,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use tokio::time::{Instant, sleep};

use crate::{Pod, State};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub async fn run(pod: Arc<Pod>) {
    let settings = &pod.settings;
    let identity = Identity::Helper {
        namespace: settings.namespace.clone(),
        pod: pod.name.clone(),
        address: pod.address,
        revision_uid: settings.revision_uid.clone(),
    };
    let mut delay = FIRST_RETRY;
    loop {
        let started = Instant::now();
        let Err(error) = match ebb_link::connect(&settings.controller, identity.clone(), &settings.credential).await {
            Ok(channel) => talk(channel, &pod).await,
            Err(error) => Err(error),
        };
        if started.elapsed() > HEARTBEAT {
            delay = FIRST_RETRY;
        } else if delay < LAST_RETRY && delay * 2 >= LAST_RETRY {
            eprintln!("cannot reach {}: {error}; this pod starts and stops more slowly", settings.controller);
        }
        let is_stopping = pod.state.borrow().stopping;
        tokio::select! {
            () = sleep(delay) => {}
            () = pod.until(|state| state.stopping != is_stopping) => {}
        }
        delay = LAST_RETRY.min(delay * 2);
    }
}

async fn talk(mut channel: Channel, pod: &Pod) -> Result<std::convert::Infallible, Error> {
    let describe = |state: &State| match state {
        State { stopping: true, .. } => InstanceState::Stopping,
        _ if !pod.settings.announce => InstanceState::Unknown,
        State { ready: true, .. } => InstanceState::Ready,
        State { ready: false, .. } => InstanceState::Unready,
    };
    loop {
        let state = describe(&pod.state.borrow());
        channel.sender.send(&FromHelper::State { state }).await?;
        tokio::select! {
            () = pod.until(|now| describe(now) != state) => {}
            () = sleep(HEARTBEAT) => {}
            message = channel.receiver.receive::<ToHelper>() => {
                if message? == ToHelper::Drained {
                    pod.state.send_modify(|state| state.drained = true);
                }
            }
        }
    }
}
