//! Turns a helper's report about its pod into the announcement of an instance.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use ebb_api::{keys, pod::Pod};
use ebb_kube::Key;
use ebb_link::{Instance, InstanceState, proxy::Announcement};
use kube::ResourceExt;

/// Who a helper says it is. Its certificate has proved only `revision_uid`.
pub struct HelperIdentity {
    pub pod: Key,
    pub revision_uid: String,
    pub address: IpAddr,
    /// Where the helper's connection comes from.
    pub source: IpAddr,
}

impl HelperIdentity {
    /// The address must be the pod's address in the API or, until the API has one, the source of the connection.
    pub fn verify(&self, pod: &Pod, state: InstanceState) -> anyhow::Result<Announcement> {
        ensure!(pod.labels().get(keys::REVISION_UID) == Some(&self.revision_uid), "the pod is another revision's");
        ensure!(!pod.has_ended(), "the pod has ended");
        ensure!(pod.status.ip.unwrap_or(self.source) == self.address, "{} is not the pod's address", self.address);
        Ok(Announcement {
            namespace: self.pod.namespace.clone(),
            revision: pod.labels().get(keys::REVISION).context("the pod names no revision")?.clone(),
            instance: Instance { id: pod.id().into(), address: Some(self.address), state },
            has_tls: pod.has_tls(),
            can_stand_by: pod.annotations().contains_key(keys::WAKE_PORT),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn helper_may_announce_only_its_own_revision_and_address() {
        let (own, other) = (IpAddr::from([10, 0, 0, 1]), IpAddr::from([10, 0, 0, 2]));
        for (revision, address, source, listed, is_accepted) in [
            ("mine", own, own, None, true),
            ("mine", own, other, Some(own), true),
            ("mine", other, own, None, false),
            ("mine", other, other, Some(own), false),
            ("theirs", own, own, Some(own), false),
        ] {
            let labels = json!({keys::REVISION: "app", keys::REVISION_UID: "mine"});
            let pod =
                serde_json::from_value(json!({"metadata": {"labels": labels}, "status": {"podIP": listed}})).unwrap();
            let helper =
                HelperIdentity { pod: Key::new("team", "pod"), revision_uid: revision.into(), address, source };
            assert_eq!(
                helper.verify(&pod, InstanceState::Ready).is_ok(),
                is_accepted,
                "{revision} {address} {source} {listed:?}"
            );
        }
    }
}
