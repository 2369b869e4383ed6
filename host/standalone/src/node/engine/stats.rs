//! What the engine says that a container uses.

use std::time::Duration;

use anyhow::Context;
use bollard::{Docker, models::ContainerStatsResponse, query_parameters::StatsOptions};
use futures::StreamExt;
use tokio::time::timeout;

use crate::node::engine::errors::engine_error;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct ContainerStats {
    pub(super) docker: Docker,
    pub(super) id: String,
}

impl ContainerStats {
    /// The processor time since the container started, and the bytes of its working set. `None` if it does not run.
    pub async fn read(&self) -> anyhow::Result<Option<(Duration, u64)>> {
        // Without `one_shot`, Docker waits for a second sample.
        let mut answers = self.docker.stats(&self.id, Some(StatsOptions { stream: false, one_shot: true }));
        let answer =
            timeout(TIMEOUT, answers.next()).await.ok().context("the container engine does not answer in time")?;
        Ok(usage(answer.context("the container engine has no statistics of it")?.map_err(engine_error)?))
    }
}

fn usage(stats: ContainerStatsResponse) -> Option<(Duration, u64)> {
    let (cpu, memory) = (stats.cpu_stats?.cpu_usage?.total_usage?, stats.memory_stats?);
    // As a kubelet does, this leaves out the files that the kernel can drop first. cgroup v2 has only the second name.
    let names = ["total_inactive_file", "inactive_file"];
    let inactive = names.into_iter().find_map(|name| memory.stats.as_ref()?.get(name).copied());
    Some((Duration::from_nanos(cpu), memory.usage?.saturating_sub(inactive.unwrap_or(0))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn working_set_leaves_out_inactive_files_where_the_engine_names_them() {
        for (memory, expected) in [
            (json!({"usage": 100, "stats": {"total_inactive_file": 30, "inactive_file": 10}}), Some(70)),
            (json!({"usage": 100, "stats": {"inactive_file": 10}}), Some(90)),
            (json!({"usage": 100}), Some(100)),
            (json!({}), None),
        ] {
            let stats = json!({"cpu_stats": {"cpu_usage": {"total_usage": 5}}, "memory_stats": memory});
            let expected = expected.map(|bytes| (Duration::from_nanos(5), bytes));
            assert_eq!(usage(serde_json::from_value(stats).unwrap()), expected, "{memory}");
        }
    }
}
