//! What a request's span and its line in the log are made from.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ebb_api::config::RequestRecord;
use ebb_telemetry::{RequestSinks, RevisionLabels, Span, TRACEPARENT, TraceContext};
use http::{
    HeaderMap, HeaderName, HeaderValue, Version,
    header::{CONTENT_LENGTH, REFERER, USER_AGENT},
    request::Parts,
};
use tokio::time::Instant;

use crate::{client::Client, endpoint::Endpoint, headers};

const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

// Records wait in queues before they are exported, so a client must not be able to make them large.
const MAX_TEXT_BYTES: usize = 2 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;

/// How a request ended.
pub struct Completion {
    pub code: u16,
    pub response_bytes: u64,
    pub duration: Duration,
    pub labels: RevisionLabels,
    pub is_probe: bool,
}

pub struct RequestDetail {
    sinks: Arc<RequestSinks>,
    record: RequestRecord,
    scheme: &'static str,
    parent: Option<TraceContext>,
    /// The proxy's span, if the request is sampled.
    span: Option<TraceContext>,
    state: String,
    queued: Option<Instant>,
    waited: Duration,
}

impl RequestDetail {
    /// `None` for a request that is neither sampled nor logged.
    pub fn new(sinks: Arc<RequestSinks>, client: &Client, request: &Parts) -> Option<Box<Self>> {
        let (fields, parent) = (&request.headers, TraceContext::of(&request.headers));
        let span = sinks.sample(parent);
        if span.is_none() && !sinks.logs(false) {
            return None;
        }
        let forwarded = client.origin.forwarded_client(client.role, fields, &client.proxy.hosts.read().trust);
        let origin = forwarded.as_ref().unwrap_or(&client.origin);
        let header = |name| fields.get(name).map(value).unwrap_or_default();
        let record = RequestRecord {
            method: text(request.method.as_str().as_bytes()),
            host: headers::authority(request).map(|it| text(it.host().as_bytes())).unwrap_or_default(),
            target: request.uri.path_and_query().map(|it| text(it.as_str().as_bytes())).unwrap_or_default(),
            protocol: match request.version {
                Version::HTTP_2 => "HTTP/2.0",
                Version::HTTP_11 => "HTTP/1.1",
                _ => "HTTP/1.0",
            },
            client: origin.header.as_ref().map(value).unwrap_or_default(),
            user_agent: header(USER_AGENT),
            referer: header(REFERER),
            headers: if sinks.logs_headers() { copy(fields) } else { Vec::new() },
            request_bytes: header(CONTENT_LENGTH).parse().ok(),
            ..RequestRecord::default()
        };
        let (scheme, state) = (origin.scheme(), parent.map(|_| header(TRACESTATE)).unwrap_or_default());
        Some(Box::new(Self { sinks, record, scheme, parent, span, state, queued: None, waited: Duration::ZERO }))
    }

    /// Makes the proxy's span the parent of the app's, and notes the trace that the app will see.
    pub fn propagate_trace(&mut self, fields: &mut HeaderMap) {
        if let Some(span) = self.span.and_then(TraceContext::header) {
            fields.insert(TRACEPARENT, span);
            if self.parent.is_none() {
                fields.remove(TRACESTATE);
            }
        }
        self.parent = self.parent.or_else(|| TraceContext::of(fields).filter(|_| self.span.is_none()));
    }

    pub fn enter_queue(&mut self) {
        self.queued = Some(Instant::now());
    }

    pub fn leave_queue(&mut self, instance: Option<&Endpoint>) {
        self.waited += self.queued.take().map(|since| since.elapsed()).unwrap_or_default();
        if let Some(address) = instance.and_then(Endpoint::socket_address) {
            self.record.pod_ip = address.ip().to_string();
        }
    }

    pub fn finish(mut self, Completion { code, response_bytes, duration, labels, is_probe }: Completion) {
        self.leave_queue(None);
        let Self { sinks, record, scheme, parent, span, state, waited, .. } = self;
        let RevisionLabels { namespace, service, configuration, revision } = labels;
        let record = Arc::new(RequestRecord {
            code,
            response_bytes,
            seconds: duration.as_secs_f64(),
            trace_id: span.or(parent).map(|context| format!("{:032x}", context.trace)).unwrap_or_default(),
            namespace,
            service,
            configuration,
            revision,
            ..record
        });
        if let Some(context) = span.filter(|_| !is_probe) {
            let (parent, started) = (parent.map(|parent| parent.span), SystemTime::now() - duration);
            sinks.trace(Span { context, parent, state, started, scheme, waited, record: record.clone() });
        }
        if sinks.logs(is_probe) {
            sinks.log(record, waited);
        }
    }
}

/// A copy, since a header's value keeps the connection's whole buffer alive.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).into()
}

fn value(value: &HeaderValue) -> String {
    text(value.as_bytes())
}

fn copy(fields: &HeaderMap) -> Vec<(String, String)> {
    let mut bytes = 0;
    let all = fields.iter().map(|(name, field)| (text(name.as_ref()), value(field)));
    let fitting = all.take_while(|(name, value)| {
        bytes += name.len() + value.len();
        bytes <= MAX_HEADER_BYTES
    });
    fitting.collect()
}
