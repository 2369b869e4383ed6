//! A snapshot as Prometheus scrapes it.

use std::{
    fmt,
    io::{self, BufWriter, Write},
};

use flate2::{Compression, write::GzEncoder};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use super::{Snapshot, Value};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

impl Snapshot {
    pub(crate) fn into_text(self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = self.write(&mut text);
        text
    }

    /// The text, which can be tens of megabytes, is never in memory whole.
    pub(crate) fn into_gzip(self) -> io::Result<Vec<u8>> {
        let mut writer = TextWriter(BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast())));
        self.write(&mut writer).map_err(io::Error::other)?;
        writer.0.into_inner()?.finish()
    }

    fn write(self, writer: &mut impl fmt::Write) -> fmt::Result {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        text::encode(writer, &registry)
    }
}

struct TextWriter(BufWriter<GzEncoder<Vec<u8>>>);

impl fmt::Write for TextWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (metric, series) in &self.series {
            let (name, kind) = match series.first() {
                // The encoder adds the suffix again.
                Some((_, Value::Counter(_))) => (metric.name.trim_end_matches("_total"), MetricType::Counter),
                Some((_, Value::Histogram { .. })) => (metric.name, MetricType::Histogram),
                _ => (metric.name, MetricType::Gauge),
            };
            let mut family = encoder.encode_descriptor(name, metric.help, None, kind)?;
            for (labels, value) in series {
                let labels = Vec::from_iter(labels.0.iter().map(|(name, value)| (*name, &**value)));
                let mut encoder = family.encode_family(&labels)?;
                match value {
                    Value::Counter(total) => encoder.encode_counter::<NoLabelSet, _, f64>(total, None)?,
                    Value::Gauge(level) => encoder.encode_gauge(level)?,
                    Value::Histogram { bounds, counts, sum, .. } => {
                        let bounds = bounds.iter().copied().chain([f64::INFINITY]);
                        let buckets = Vec::from_iter(bounds.zip(counts.iter().copied()));
                        encoder.encode_histogram::<NoLabelSet>(*sum, counts.iter().sum(), &buckets, None)?;
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::metrics::{Histogram, Labels, Metric, Reader, Snapshot};

    #[test]
    fn buckets_hold_their_bound_and_add_up() {
        let (histogram, mut snapshot) = (Histogram::default(), Snapshot::new(Reader::Scraper(None)));
        [1, 2, 1_000_000].into_iter().for_each(|length| histogram.observe(Duration::from_millis(length)));
        snapshot.histogram(&Metric::new("wait_seconds", ""), &[("a", "b"), ("empty", "")].into(), &histogram);
        snapshot.counter(&Metric::new("calls_total", ""), &Labels::default(), 2);
        let text = snapshot.into_text();
        for line in [
            r#"wait_seconds_bucket{le="0.001",a="b"} 1"#,
            r#"wait_seconds_bucket{le="300.0",a="b"} 2"#,
            r#"wait_seconds_bucket{le="+Inf",a="b"} 3"#,
            r#"wait_seconds_sum{a="b"} 1000.003"#,
            "calls_total 2.0",
        ] {
            assert!(text.lines().any(|found| found == line), "{line} is not in {text}");
        }
    }
}
