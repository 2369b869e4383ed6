//! Exports a span for each sampled request, by OpenTelemetry's conventions for HTTP servers.

use std::{
    io::{self, Write},
    sync::Arc,
    time::{Duration, SystemTime},
};

use ebb_api::config::{Collector, RequestRecord};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::any_value::Value,
    trace::v1::{self as proto, ResourceSpans, ScopeSpans, Status, span::SpanKind, status::StatusCode},
};
use serde_json::{Map, json};
use tokio::{
    sync::mpsc::Receiver,
    task::spawn_blocking,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    attribute, nanoseconds, resource, scope, string_attributes,
    transport::{Signal, Transport},
};
use crate::{Identity, TraceContext, logs::Line, queue::DropCounter};

const SIGNAL: Signal =
    Signal { name: "traces", grpc_method: "/opentelemetry.proto.collector.trace.v1.TraceService/Export" };

const MAX_BATCH: usize = 512;

/// How long a batch waits to fill.
const BATCH_TIMEOUT: Duration = Duration::from_secs(1);

const DELAY_AFTER_FAILURE: Duration = Duration::from_secs(1);

const METHODS: [&str; 9] = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE"];

/// One request's time in the proxy.
pub struct Span {
    pub context: TraceContext,
    pub parent: Option<u64>,
    /// The header `tracestate`.
    pub state: String,
    pub started: SystemTime,
    pub scheme: &'static str,
    /// How long the request waited for a pod with a free slot.
    pub waited: Duration,
    pub record: Arc<RequestRecord>,
}

/// With no collector, prints the spans to standard output.
pub async fn export(
    identity: Identity,
    to: Option<Collector>,
    mut queue: Receiver<Span>,
    dropped: DropCounter,
    stop: CancellationToken,
) {
    let mut transport = to.map(|to| Transport::new(SIGNAL, to, dropped));
    while let Some(first) = queue.recv().await {
        let (mut batch, deadline) = (vec![first], Instant::now() + BATCH_TIMEOUT);
        while let room @ 1.. = MAX_BATCH - batch.len()
            && let Ok(1..) = timeout_at(deadline, queue.recv_many(&mut batch, room)).await
        {}
        let spans = Vec::from_iter(batch.into_iter().map(encode));
        let Some(transport) = &mut transport else {
            let lines = String::from_iter(spans.into_iter().filter_map(|span| line(&identity, span)));
            let _ = spawn_blocking(move || io::stdout().write_all(lines.as_bytes())).await;
            continue;
        };
        let count = spans.len();
        let scope_spans = vec![ScopeSpans { scope: scope(), spans, ..ScopeSpans::default() }];
        let all = ResourceSpans { resource: resource(&identity), scope_spans, ..ResourceSpans::default() };
        if !transport.send(ExportTraceServiceRequest { resource_spans: vec![all] }, count).await {
            stop.run_until_cancelled(sleep(DELAY_AFTER_FAILURE)).await;
        }
    }
}

fn encode(Span { context, parent, state, started, scheme, waited, record }: Span) -> proto::Span {
    // A client chooses the method, and a span's name must be one of few.
    let method = METHODS.into_iter().find(|known| *known == record.method);
    let mut attributes = string_attributes([
        ("http.request.method", method.unwrap_or("_OTHER")),
        ("url.scheme", scheme),
        // A query may hold secrets.
        ("url.path", record.target.split('?').next().unwrap_or_default()),
        ("server.address", &record.host),
        ("client.address", &record.client),
        ("user_agent.original", &record.user_agent),
        ("k8s.namespace.name", &record.namespace),
        ("kn.service.name", &record.service),
        ("kn.configuration.name", &record.configuration),
        ("kn.revision.name", &record.revision),
    ]);
    attributes.push(attribute("http.response.status_code", Value::IntValue(record.code.into())));
    attributes.push(attribute("ebb.queue.wait_seconds", Value::DoubleValue(waited.as_secs_f64())));
    proto::Span {
        trace_id: context.trace.to_be_bytes().into(),
        span_id: context.span.to_be_bytes().into(),
        parent_span_id: parent.map(|parent| parent.to_be_bytes().into()).unwrap_or_default(),
        trace_state: state,
        name: method.unwrap_or("HTTP").into(),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: nanoseconds(started),
        end_time_unix_nano: nanoseconds(started) + (record.seconds * 1e9) as u64,
        attributes,
        status: (record.code >= 500).then(|| Status { code: StatusCode::Error.into(), ..Status::default() }),
        ..proto::Span::default()
    }
}

fn line(identity: &Identity, span: proto::Span) -> Option<String> {
    let attributes = span.attributes.into_iter().filter_map(|attribute| {
        let value = match attribute.value?.value? {
            Value::StringValue(text) => json!(text),
            Value::IntValue(number) => json!(number),
            Value::DoubleValue(number) => json!(number),
            _ => return None,
        };
        Some((attribute.key, value))
    });
    let fields = json!({
        "traceId": hex::encode(span.trace_id),
        "spanId": hex::encode(span.span_id),
        "parentSpanId": hex::encode(span.parent_span_id),
        "seconds": (span.end_time_unix_nano - span.start_time_unix_nano) as f64 / 1e9,
        "attributes": Map::from_iter(attributes),
    });
    Some(serde_json::to_string(&Line::new(identity, "INFO", "span", fields)).ok()? + "\n")
}
