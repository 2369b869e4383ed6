use super::*;
use crate::hashing::hash;

fn take(backend: &Arc<Backend>, client: u32) -> Lease {
    let request = RequestSummary { affinity: Some(hash(&[&client.to_le_bytes()])) };
    backend.acquire(request, &mut None).now_or_never().expect("a free slot").unwrap().unwrap()
}

fn pods_of_clients(ports: impl IntoIterator<Item = u16>) -> Vec<String> {
    let (backend, _) = backend(0);
    backend.set_instances(pods(ports));
    (0..2000).map(|client| take(&backend, client).instance.id.clone()).collect()
}

#[test]
fn proxies_agree_and_a_new_pod_takes_only_its_share_of_the_clients() {
    let (before, after) = (pods_of_clients(1..=9), pods_of_clients(1..=10));
    assert_eq!(before, pods_of_clients((1..=9).rev()));
    let moved = Vec::from_iter(after.iter().zip(&before).filter(|(now, then)| now != then).map(|(now, _)| now));
    assert!((150..250).contains(&moved.len()) && moved.iter().all(|pod| *pod == "10"), "{moved:?}");
    for pod in 1..=10 {
        assert!((150..250).contains(&after.iter().filter(|it| **it == pod.to_string()).count()), "{pod}");
    }
}

#[test]
fn client_spills_over_from_a_full_pod_and_comes_back() {
    for (limit, room) in [(2, 2), (0, 100)] {
        let (backend, _) = backend(limit);
        backend.set_instances(pods(1..=4));
        let mut held = Vec::from_iter((0..room + 2).map(|_| take(&backend, 7)));
        let runs = held.chunk_by(|one, next| one.instance.id == next.instance.id);
        assert_eq!(Vec::from_iter(runs.map(<[_]>::len)), [room, 2]);
        let own = held.remove(0).instance.id.clone();
        assert_eq!(take(&backend, 7).instance.id, own);
    }
}
