//! One task for each peer that a process keeps a link to.

use std::{
    any::Any,
    collections::{HashMap, HashSet},
    convert::Infallible,
    hash::Hash,
};

use tokio::task::{AbortHandle, JoinSet};

pub struct LinkTasks<Peer> {
    tasks: JoinSet<Infallible>,
    by_peer: HashMap<Peer, AbortHandle>,
}

impl<Peer> Default for LinkTasks<Peer> {
    fn default() -> Self {
        Self { tasks: JoinSet::new(), by_peer: HashMap::new() }
    }
}

impl<Peer: Clone + Eq + Hash> LinkTasks<Peer> {
    /// Replaces the peers that `is_in_group` selects with `wanted`. A peer that stays keeps its task.
    pub fn replace<Task>(
        &mut self,
        is_in_group: impl Fn(&Peer) -> bool,
        wanted: HashSet<Peer>,
        run: impl Fn(Peer) -> Task,
    ) where
        Task: Future<Output = Infallible> + Send + 'static,
    {
        let unwanted = self.by_peer.extract_if(|peer, _| is_in_group(peer) && !wanted.contains(peer));
        unwanted.for_each(|(_, task)| task.abort());
        for peer in wanted {
            self.by_peer.entry(peer).or_insert_with_key(|peer| self.tasks.spawn(run(peer.clone())));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_peer.is_empty()
    }

    /// Waits until a task panics, and returns the panic. Cancel-safe.
    pub async fn panicked(&mut self) -> Box<dyn Any + Send> {
        while let Some(Err(error)) = self.tasks.join_next().await {
            if let Ok(panic) = error.try_into_panic() {
                return panic;
            }
        }
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_unwanted_peer_of_the_group_loses_its_task() {
        let (mut tasks, peers) = (LinkTasks::default(), [(); 3].map(Arc::new));
        let run = |peer: usize| {
            let held = peers[peer].clone();
            async move {
                let _held = held;
                std::future::pending().await
            }
        };
        tasks.replace(|_| true, [0, 1, 2].into(), run);
        tasks.replace(|peer| *peer < 2, [1].into(), run);
        // The paused clock moves only once every task has had its turn.
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(peers.each_ref().map(|peer| Arc::strong_count(peer) - 1), [0, 1, 1]);
        assert!(tasks.panicked().now_or_never().is_none());
    }

    #[tokio::test]
    async fn panic_is_passed_on() {
        let mut tasks = LinkTasks::default();
        tasks.replace(|_| true, [0].into(), |_| async { panic!("a bug") });
        assert_eq!(tasks.panicked().await.downcast_ref(), Some(&"a bug"));
    }
}
