//! Stores each policy's state in its PodAutoscaler, at a pace that the API server does not feel.

use std::time::Duration;

use ebb_api::{autoscaling::PodAutoscalerStatus, status::HasConditions};
use ebb_kube::Key;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use super::{
    Autoscaler, WIDTH,
    memory::{Memory, stored},
};

const BETWEEN_ROUNDS: Duration = Duration::from_secs(5);
const BETWEEN_WRITES: Duration = Duration::from_millis(100);
const LAST_ROUND: Duration = Duration::from_secs(5);

pub fn store(memory: &Memory, status: &mut PodAutoscalerStatus, now: Timestamp) {
    (status.policy, status.state) = (Some(memory.policy.clone()), stored(memory.advisor.own.state()));
    status.shadow = memory.shadow.as_ref().and_then(|shadow| shadow.status(now));
}

impl Autoscaler {
    pub(super) async fn keep_saving(&self) {
        loop {
            sleep(BETWEEN_ROUNDS).await;
            let keys = std::mem::take(&mut *self.unsaved.lock());
            for key in keys {
                // The revision's next decision waits for this.
                if timeout(BETWEEN_ROUNDS, self.save(&key)).await.unwrap_or(true) {
                    self.unsaved.lock().insert(key);
                }
                sleep(BETWEEN_WRITES).await;
            }
        }
    }

    /// For a leader that stops in good order.
    pub async fn save_all(&self) {
        let keys = Vec::from_iter(self.memories.lock().keys().cloned());
        let saves = stream::iter(keys).for_each_concurrent(WIDTH, |key| async move { _ = self.save(&key).await });
        if timeout(LAST_ROUND, saves).await.is_err() {
            tracing::warn!("some policies go on from an earlier state, since there was no time to store the latest");
        }
    }

    /// Returns whether to do it again in the next round.
    async fn save(&self, key: &Key) -> bool {
        let Some(memory) = self.memories.lock().get(key).cloned() else { return false };
        let (memory, cluster) = (memory.lock().await, &self.context.cluster);
        let Some(autoscaler) = cluster.autoscalers.get(key).filter(|found| found.uid() == memory.uid) else {
            return false;
        };
        let mut status = autoscaler.next_status();
        store(&memory, &mut status, Timestamp::now());
        let written = cluster.autoscalers.update_status(&*autoscaler, status).await;
        written.inspect_err(|error| tracing::warn!("cannot store the state of {key}: {error:#}")).is_err()
            || memory.shadow.as_ref().is_some_and(|shadow| shadow.differs())
    }
}
