//! One helper's link.

use std::{convert::Infallible, net::IpAddr};

use anyhow::{Context, ensure};
use ebb_api::{keys, pod::Pod};
use ebb_kube::Key;
use ebb_link::{
    Channel, InstanceState,
    helper::{FromHelper, HEARTBEAT, ToHelper},
    proxy::Announcement,
};
use kube::ResourceExt;
use tokio::time::{Instant, timeout_at};

use super::{LinkServer, Session};

/// Who a helper says it is. It has proved the revision, and the source is where its connection comes from.
pub struct Claim {
    pub pod: Key,
    pub revision_uid: String,
    pub address: IpAddr,
    pub source: IpAddr,
}

impl Claim {
    /// The address must be the pod's in the API, or until that is known, the one that the helper is calling from.
    fn verify(&self, pod: &Pod, state: InstanceState) -> anyhow::Result<Announcement> {
        ensure!(pod.labels().get(keys::REVISION_UID) == Some(&self.revision_uid), "the pod is another revision's");
        ensure!(!pod.has_ended(), "the pod has ended");
        ensure!(pod.status.ip.unwrap_or(self.source) == self.address, "{} is not the pod's address", self.address);
        Ok(Announcement {
            namespace: self.pod.namespace.clone(),
            revision: pod.labels().get(keys::REVISION).context("the pod names no revision")?.clone(),
            pod: pod.id().into(),
            address: self.address,
            state,
        })
    }
}

pub async fn converse(links: &LinkServer, session: Session, claim: &Claim, channel: Channel) {
    let mut uid = String::new();
    let Err(error) = listen(links, session, claim, channel, &mut uid).await;
    tracing::debug!("the link of pod {} ended: {error:#}", claim.pod);
    links.withdraw(&uid, Some(session));
}

async fn listen(
    links: &LinkServer,
    session: Session,
    claim: &Claim,
    mut channel: Channel,
    uid: &mut String,
) -> anyhow::Result<Infallible> {
    let mut drains = links.drains.subscribe();
    let (mut heard, mut is_draining, mut is_released) = (Instant::now(), false, false);
    loop {
        tokio::select! {
            message = timeout_at(heard + HEARTBEAT * 3, channel.receiver.receive()) => {
                heard = Instant::now();
                let FromHelper::State { state } = message?? else { continue };
                let pod = links.cluster.upgrade().and_then(|cluster| cluster.pods.get(&claim.pod)).context("no such pod")?;
                let announcement = claim.verify(&pod, state)?;
                uid.clone_from(&announcement.pod);
                is_draining = state == InstanceState::Stopping && !is_released;
                links.announce(session, announcement);
            }
            _ = drains.changed(), if is_draining => {}
        }
        if is_draining && links.is_drained(uid) {
            channel.sender.send(&ToHelper::Drained).await?;
            (is_draining, is_released) = (false, true);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn helper_speaks_only_for_its_own_revision_and_address() {
        let (own, other) = (IpAddr::from([10, 0, 0, 1]), IpAddr::from([10, 0, 0, 2]));
        for (revision, address, source, listed, is_believed) in [
            ("mine", own, own, None, true),
            ("mine", own, other, Some(own), true),
            ("mine", other, own, None, false),
            ("mine", other, other, Some(own), false),
            ("theirs", own, own, Some(own), false),
        ] {
            let labels = json!({keys::REVISION: "app", keys::REVISION_UID: "mine"});
            let pod =
                serde_json::from_value(json!({"metadata": {"labels": labels}, "status": {"podIP": listed}})).unwrap();
            let claim = Claim { pod: Key::new("team", "pod"), revision_uid: revision.into(), address, source };
            assert_eq!(
                claim.verify(&pod, InstanceState::Ready).is_ok(),
                is_believed,
                "{revision} {address} {source} {listed:?}"
            );
        }
    }
}
