//! Every pod of the cluster by its addresses, so that the proxy can tell who is calling.

use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use ebb_api::access::{Labels, Workload};

/// A hash of a pod's uid.
pub type PodId = u64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodRecord {
    pub name: Box<str>,
    /// Shared with the pod's replicas.
    pub workload: Arc<Workload>,
    /// One for each IP family.
    pub addresses: Box<[IpAddr]>,
    /// In seconds.
    pub created: i64,
    pub is_deleting: bool,
    /// Such a pod has its node's addresses, which do not identify it.
    pub uses_host_network: bool,
}

struct Entry {
    pod: PodRecord,
    /// The [`PodIndex::step`] at which the pod was first seen with its addresses.
    addressed: u64,
    /// The step at which it was last seen.
    seen: u64,
}

#[derive(Default)]
pub struct PodIndex {
    /// False under `ebb up`, where all callers have one address.
    pub knows_callers: bool,
    pub namespaces: HashMap<String, Labels>,
    pods: HashMap<PodId, Entry>,
    by_address: HashMap<IpAddr, Vec<PodId>>,
    workloads: HashSet<Arc<Workload>>,
    /// Counts the watch's events. A whole list is one step, since its order says nothing of time.
    step: u64,
}

impl PodIndex {
    pub fn next_step(&mut self) {
        self.step += 1;
    }

    /// Adds, replaces or removes a pod. Returns the addresses that it has or had.
    pub fn set(&mut self, id: PodId, pod: Option<PodRecord>) -> Vec<IpAddr> {
        let old = self.remove(id);
        let mut addresses = Vec::from_iter(old.iter().flat_map(|old| old.pod.addresses.iter().copied()));
        let Some(mut pod) = pod else { return addresses };
        addresses.extend(&pod.addresses);
        match self.workloads.get(&pod.workload) {
            Some(shared) => pod.workload = shared.clone(),
            None => drop(self.workloads.insert(pod.workload.clone())),
        }
        pod.addresses.iter().for_each(|address| self.by_address.entry(*address).or_default().push(id));
        let addressed = old.filter(|old| old.pod.addresses == pod.addresses).map_or(self.step, |old| old.addressed);
        self.pods.insert(id, Entry { pod, addressed, seen: self.step });
        addresses
    }

    /// At the end of a list: removes the pods that it lacked.
    pub fn remove_unlisted(&mut self) {
        let unlisted = Vec::from_iter(self.pods.iter().filter(|(_, entry)| entry.seen < self.step).map(|(id, _)| *id));
        unlisted.into_iter().for_each(|id| drop(self.remove(id)));
    }

    fn remove(&mut self, id: PodId) -> Option<Entry> {
        let entry = self.pods.remove(&id)?;
        for address in &entry.pod.addresses {
            let Some(ids) = self.by_address.get_mut(address) else { continue };
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_address.remove(address);
            }
        }
        // One reference is the entry's, and the other the set's.
        if Arc::strong_count(&entry.pod.workload) == 2 {
            self.workloads.remove(&entry.pod.workload);
        }
        Some(entry)
    }

    /// The pod that got this address last. The API may still show it for an earlier pod too, as on a node that is lost.
    pub fn latest_at(&self, address: IpAddr) -> Option<&PodRecord> {
        let latest = self.entries_at(address).max_by_key(|it| (it.addressed, !it.pod.is_deleting, it.pod.created));
        latest.map(|entry| &entry.pod)
    }

    /// The pods that send from this address: one, or at a node's address all that use its network.
    pub fn senders_at(&self, address: IpAddr) -> impl Iterator<Item = &PodRecord> {
        let latest = self.latest_at(address);
        self.entries_at(address).map(|entry| &entry.pod).filter(move |pod| {
            latest
                .is_some_and(|latest| std::ptr::eq(*pod, latest) || (latest.uses_host_network && pod.uses_host_network))
        })
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.by_address.keys().copied()
    }

    fn entries_at(&self, address: IpAddr) -> impl Iterator<Item = &Entry> {
        self.by_address.get(&address).into_iter().flatten().filter_map(|id| self.pods.get(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 1));

    fn pod(name: &str, created: i64) -> PodRecord {
        PodRecord { name: name.into(), addresses: [ADDRESS].into(), created, ..PodRecord::default() }
    }

    fn owner(index: &PodIndex) -> &str {
        index.latest_at(ADDRESS).map_or("", |pod| &pod.name)
    }

    #[test]
    fn reused_address_belongs_to_the_pod_that_got_it_last() {
        let mut index = PodIndex::default();
        index.set(1, Some(pod("newer", 2)));
        index.set(2, Some(pod("older", 1)));
        assert_eq!(owner(&index), "newer", "within a list");
        for (id, record, expected) in [
            (3, Some(pod("long pending", 0)), "long pending"),
            (1, Some(pod("relabelled", 2)), "long pending"),
            (2, None, "long pending"),
            (3, Some(PodRecord { addresses: [[10, 0, 0, 2].into()].into(), ..pod("moved", 0) }), "relabelled"),
        ] {
            index.next_step();
            index.set(id, record);
            assert_eq!(owner(&index), expected);
        }
    }

    #[test]
    fn replicas_share_their_workload_and_a_list_leaves_nothing_of_pods_that_it_lacks() {
        let mut index = PodIndex::default();
        (0..100).for_each(|id| drop(index.set(id, Some(pod("replica", 0)))));
        assert_eq!(index.workloads.len(), 1);
        assert!(size_of::<Entry>() <= 80, "{}", size_of::<Entry>());

        index.next_step();
        index.set(7, Some(pod("listed", 0)));
        index.remove_unlisted();
        assert_eq!((index.pods.len(), owner(&index)), (1, "listed"));
        index.set(7, None);
        assert!(index.by_address.is_empty() && index.workloads.is_empty());
    }
}
