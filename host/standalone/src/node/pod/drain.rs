//! Waits until the proxy has no request on a pod, as the pod's helper does on a cluster.

use std::{net::Ipv4Addr, time::SystemTime};

use ebb_link::{
    Error, Identity, InstanceState, MutualTls, ROOT_LIFE,
    helper::{FromHelper, HEARTBEAT, ToHelper},
};
use tokio::time::timeout;

use crate::node::pod::local_pod::LocalPod;

/// Fails if the controller no longer knows the pod, as after a forced deletion.
pub async fn wait(pod: &LocalPod) -> Result<(), Error> {
    let Some(settings) = &pod.template.helper else { return Ok(()) };
    let identity = Identity::Helper {
        namespace: pod.key.namespace.clone(),
        pod: pod.key.name.clone(),
        address: Ipv4Addr::LOCALHOST.into(),
        revision_uid: settings.revision_uid.clone(),
    };
    let tls = MutualTls::new(&pod.node.authority.issue(identity.principal(), SystemTime::now(), ROOT_LIFE)?)?;
    let mut channel = tls.connect_link(pod.node.link_address, &identity).await?;
    loop {
        channel.sender.send(&FromHelper::State { state: InstanceState::Stopping }).await?;
        if let Ok(message) = timeout(HEARTBEAT, channel.receiver.receive::<ToHelper>()).await
            && message? == ToHelper::Drained
        {
            return Ok(());
        }
    }
}
