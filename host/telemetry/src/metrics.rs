//! The metrics at one moment, in a form that both Prometheus and OTLP are served from.

mod expiry;
mod fine_histogram;
mod histogram;
mod text;
mod value;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use ebb_api::config::{Metrics, Observability};
pub use fine_histogram::FineHistogram;
pub use histogram::Histogram;
pub use text::CONTENT_TYPE;
pub(crate) use value::{Reader, Value};

/// Each group has separate settings in `config-observability`.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Requests,
    System,
}

impl Group {
    pub(crate) fn settings(self, all: &Observability) -> &Metrics {
        match self {
            Self::Requests => &all.request_metrics,
            Self::System => &all.metrics,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
}

impl Metric {
    /// A counter's name ends in `_total`.
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help }
    }
}

/// Clones share their text.
#[derive(Clone, Debug, Default)]
pub struct Labels(pub(crate) Vec<(&'static str, Arc<str>)>);

impl Labels {
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        Self(self.0.iter().cloned().chain([(name, value.into())]).collect())
    }
}

/// Leaves out the empty values, since Prometheus treats those labels as absent.
impl<T: AsRef<str>, const N: usize> From<[(&'static str, T); N]> for Labels {
    fn from(pairs: [(&'static str, T); N]) -> Self {
        let given = pairs.iter().filter(|(_, value)| !value.as_ref().is_empty());
        Self(given.map(|(name, value)| (*name, value.as_ref().into())).collect())
    }
}

#[derive(Debug)]
pub struct Snapshot {
    pub(crate) series: BTreeMap<Metric, Vec<(Labels, Value)>>,
    reader: Reader,
}

impl Snapshot {
    pub(crate) fn new(reader: Reader) -> Self {
        Self { series: BTreeMap::new(), reader }
    }

    pub fn counter(&mut self, metric: &Metric, labels: &Labels, count: u64) {
        self.add(metric, labels, Value::Counter(count as f64));
    }

    /// A counter of time.
    pub fn seconds(&mut self, metric: &Metric, labels: &Labels, total: std::time::Duration) {
        self.add(metric, labels, Value::Counter(total.as_secs_f64()));
    }

    pub fn gauge(&mut self, metric: &Metric, labels: &Labels, value: u64) {
        self.add(metric, labels, Value::Gauge(value as f64));
    }

    /// A gauge from 0 to 1.
    pub fn ratio(&mut self, metric: &Metric, labels: &Labels, share: f64) {
        self.add(metric, labels, Value::Gauge(share));
    }

    pub fn histogram(&mut self, metric: &Metric, labels: &Labels, histogram: &Histogram) {
        let (counts, sum) = (histogram.bucket_counts(), histogram.sum_seconds());
        self.add(metric, labels, Value::Histogram { bounds: &histogram::BOUNDS, counts, sum, reset: None });
    }

    /// Adds nothing for one that is empty or idle.
    pub fn fine_histogram(&mut self, metric: &Metric, labels: &Labels, histogram: &FineHistogram) {
        if let Some(value) = histogram.read(self.reader, Instant::now()) {
            self.add(metric, labels, value);
        }
    }

    fn add(&mut self, metric: &Metric, labels: &Labels, value: Value) {
        self.series.entry(*metric).or_default().push((labels.clone(), value));
    }
}
