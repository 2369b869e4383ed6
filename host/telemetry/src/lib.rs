//! ebb's metrics, traces and logs.
//!
//! A metric lives in the thing that it measures and is read only for a [`metrics::Snapshot`], so its series end with
//! that thing. Spans and lines of the request log leave through bounded queues, which drop what does not fit.

mod identity;
mod labels;
pub mod logs;
pub mod metrics;
mod otlp;
mod queue;
mod reconciles;
mod registry;
mod request_log;
mod request_sinks;
pub mod scrape;
mod telemetry;
mod trace_context;

pub use crate::{
    identity::{Identity, Role},
    labels::RevisionLabels,
    otlp::Span,
    reconciles::ReconcileMetrics,
    request_sinks::{RequestSinks, RequestSwitches},
    telemetry::Telemetry,
    trace_context::{TRACEPARENT, TraceContext},
};
