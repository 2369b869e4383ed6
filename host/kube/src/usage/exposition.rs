//! Picks the containers' usage out of a kubelet's answer, which is in Prometheus' text format.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;

use super::meter::{ContainerUsage, Cpu};
use crate::key::Key;

const CPU: &str = "container_cpu_usage_seconds_total";
const MEMORY: &str = "container_memory_working_set_bytes";

/// A pod, and the name of one of its containers.
type Container<'a> = (Key, &'a str);

/// A kubelet that cannot measure still answers 200.
pub fn reports_failure(text: &str) -> bool {
    text.lines().any(|line| line == "resource_scrape_error 1")
}

/// By pod. Leaves out a container that lacks one of its two figures.
pub fn containers(text: &str) -> HashMap<Key, Vec<ContainerUsage>> {
    let samples = |metric| text.lines().filter_map(move |line| sample(line, metric));
    let memory = HashMap::<_, _>::from_iter(samples(MEMORY).map(|(container, bytes, _)| (container, bytes)));
    let mut pods = HashMap::<_, Vec<_>>::new();
    for (container, seconds, time) in samples(CPU) {
        if let (Some(bytes), Ok(total)) = (memory.get(&container), Duration::try_from_secs_f64(seconds)) {
            let (pod, name) = container;
            let usage = ContainerUsage { name: name.into(), time, cpu: Cpu::Total(total), memory_bytes: *bytes as u64 };
            pods.entry(pod).or_default().push(usage);
        }
    }
    pods
}

/// Reads `METRIC{LABEL="TEXT",...} VALUE MILLISECONDS`. The labels are names of objects, which need no escapes.
fn sample<'a>(line: &'a str, metric: &str) -> Option<(Container<'a>, f64, Timestamp)> {
    let (labels, rest) = line.strip_prefix(metric)?.strip_prefix('{')?.split_once("} ")?;
    let label =
        |name: &str| labels.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'));
    let (value, time) = rest.split_once(' ')?;
    let value = value.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
    let container = (Key::new(label("namespace")?, label("pod")?), label("container")?);
    Some((container, value, Timestamp::from_millisecond(time.parse().ok()?).ok()?))
}
