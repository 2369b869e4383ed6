//! Waits until the proxy has no request on a pod, as a helper does.

use std::net::Ipv4Addr;

use ebb_link::{
    Error, Identity, InstanceState,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use tokio::time::timeout;

use super::Worker;

/// Fails if the controller no longer knows the pod, as after a forced deletion.
pub async fn wait(worker: &Worker) -> Result<(), Error> {
    let Some(settings) = &worker.template.helper else { return Ok(()) };
    let identity = Identity::Helper {
        namespace: worker.key.namespace.clone(),
        pod: worker.key.name.clone(),
        address: Ipv4Addr::LOCALHOST.into(),
        revision_uid: settings.revision_uid.clone(),
    };
    let mut channel = ebb_link::connect(worker.node.options.link, identity, &settings.credential).await?;
    loop {
        channel.sender.send(&FromHelper::State { state: InstanceState::Stopping }).await?;
        if let Ok(message) = timeout(HEARTBEAT, channel.receiver.receive::<ToHelper>()).await
            && message? == ToHelper::Drained
        {
            return Ok(());
        }
    }
}
