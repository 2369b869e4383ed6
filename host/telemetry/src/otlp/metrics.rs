//! Pushes snapshots. The names and labels are those that Prometheus scrapes, so one dashboard serves both.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ebb_api::config::Collector;
use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    metrics::v1::{
        self as proto, AggregationTemporality, HistogramDataPoint, NumberDataPoint, ResourceMetrics, ScopeMetrics,
        metric::Data, number_data_point,
    },
};
use tokio::{task::spawn_blocking, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    nanoseconds, resource, scope, string_attributes,
    transport::{Signal, Transport},
};
use crate::{
    metrics::{Group, Labels, Metric, Reader, Value},
    registry::Registry,
};

const SIGNAL: Signal =
    Signal { name: "metrics", grpc_method: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export" };

/// Keeps a message well under the 4 MiB that a gRPC server takes by default. A fine histogram's point has 4 KiB.
const MAX_POINTS: usize = 500;

/// Pushes once more when the process stops.
pub async fn push(registry: Arc<Registry>, group: Group, to: Collector, every: Duration, stop: CancellationToken) {
    let mut transport = Transport::new(SIGNAL, to, registry.dropped.metrics.clone());
    let mut is_last = false;
    while !is_last {
        is_last = stop.run_until_cancelled(sleep(every)).await.is_none();
        let source = registry.clone();
        let Ok(snapshot) = spawn_blocking(move || source.snapshot(Reader::Pusher, |it| it == group)).await else {
            continue;
        };
        let times = (nanoseconds(registry.started), nanoseconds(SystemTime::now()));
        let points =
            Vec::from_iter(snapshot.series.iter().flat_map(|(metric, all)| all.iter().map(move |one| (metric, one))));
        for (sent, part) in points.chunks(MAX_POINTS).enumerate() {
            let metrics = part.chunk_by(|one, next| one.0 == next.0).filter_map(|same| metric(same, times)).collect();
            let scope_metrics = vec![ScopeMetrics { scope: scope(), metrics, ..ScopeMetrics::default() }];
            let all = ResourceMetrics { resource: resource(&registry.identity), scope_metrics, ..Default::default() };
            let unsent = points.len() - sent * MAX_POINTS;
            if !transport.send(ExportMetricsServiceRequest { resource_metrics: vec![all] }, unsent).await {
                break;
            }
        }
    }
}

fn metric(points: &[(&Metric, &(Labels, Value))], (start, now): (u64, u64)) -> Option<proto::Metric> {
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for (_, (labels, value)) in points {
        let attributes = string_attributes(labels.0.iter().map(|(name, value)| (*name, &**value)));
        match value {
            Value::Counter(number) | Value::Gauge(number) => numbers.push(NumberDataPoint {
                attributes,
                start_time_unix_nano: start,
                time_unix_nano: now,
                value: Some(number_data_point::Value::AsDouble(*number)),
                ..NumberDataPoint::default()
            }),
            Value::Histogram { bounds, counts, sum, reset } => histograms.push(HistogramDataPoint {
                attributes,
                start_time_unix_nano: reset.map_or(start, nanoseconds),
                time_unix_nano: now,
                count: counts.iter().sum(),
                sum: Some(*sum),
                bucket_counts: counts.clone(),
                explicit_bounds: bounds.to_vec(),
                ..HistogramDataPoint::default()
            }),
        }
    }
    let ((metric, (_, first)), aggregation_temporality) = (points.first()?, AggregationTemporality::Cumulative.into());
    let data = match first {
        Value::Counter(_) => {
            Data::Sum(proto::Sum { data_points: numbers, aggregation_temporality, is_monotonic: true })
        }
        Value::Gauge(_) => Data::Gauge(proto::Gauge { data_points: numbers }),
        Value::Histogram { .. } => {
            Data::Histogram(proto::Histogram { data_points: histograms, aggregation_temporality })
        }
    };
    let (name, description) = (metric.name.into(), metric.help.into());
    Some(proto::Metric { name, description, data: Some(data), ..proto::Metric::default() })
}
