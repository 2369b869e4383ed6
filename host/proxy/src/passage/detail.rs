//! What a request's span and its line in the log are made from.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use ebb_api::config::RequestRecord;
use ebb_telemetry::{RevisionLabels, Span, TRACEPARENT, Taps, TraceContext};
use http::{
    HeaderMap, HeaderName, HeaderValue, Version,
    header::{CONTENT_LENGTH, REFERER, USER_AGENT},
    request::Parts,
};
use tokio::time::Instant;

use super::Passage;
use crate::{
    connection::Client,
    endpoint::{Address, Endpoint},
    headers,
};

const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

// Records wait in queues, and a client chooses their size.
const MAX_TEXT_BYTES: usize = 2 << 10;
const MAX_HEADER_BYTES: usize = 8 << 10;

pub struct Detail {
    taps: Arc<Taps>,
    record: RequestRecord,
    scheme: &'static str,
    parent: Option<TraceContext>,
    /// Set if the request is sampled.
    own: Option<TraceContext>,
    state: String,
    queued: Option<Instant>,
    waited: Duration,
}

impl Detail {
    /// `None` for a request that is neither sampled nor logged.
    pub fn new(taps: Arc<Taps>, client: &Client, request: &Parts) -> Option<Box<Self>> {
        let (fields, parent) = (&request.headers, TraceContext::of(&request.headers));
        let own = taps.sample(parent);
        if own.is_none() && !taps.logs(false) {
            return None;
        }
        let relayed = client.origin.behind(client.side, fields, &client.proxy.hosts.read().trust);
        let origin = relayed.as_ref().unwrap_or(&client.origin);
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
            client: origin.plain.as_ref().map(value).unwrap_or_default(),
            user_agent: header(USER_AGENT),
            referer: header(REFERER),
            headers: if taps.logs_headers() { copy(fields) } else { Vec::new() },
            request_bytes: header(CONTENT_LENGTH).parse().ok(),
            ..RequestRecord::default()
        };
        let (scheme, state) = (origin.scheme(), parent.map(|_| header(TRACESTATE)).unwrap_or_default());
        Some(Box::new(Self { taps, record, scheme, parent, own, state, queued: None, waited: Duration::ZERO }))
    }

    /// Makes the proxy's span the parent of the app's, and notes the trace that the app will see.
    pub fn pass_on(&mut self, fields: &mut HeaderMap) {
        if let Some(own) = self.own.and_then(TraceContext::header) {
            fields.insert(TRACEPARENT, own);
            if self.parent.is_none() {
                fields.remove(TRACESTATE);
            }
        }
        self.parent = self.parent.or_else(|| TraceContext::of(fields).filter(|_| self.own.is_none()));
    }

    pub fn enter_queue(&mut self) {
        self.queued = Some(Instant::now());
    }

    pub fn leave_queue(&mut self, pod: Option<&Endpoint>) {
        self.waited += self.queued.take().map(|since| since.elapsed()).unwrap_or_default();
        if let Some(Address::Fixed(address)) = pod.map(|pod| &pod.address) {
            self.record.pod_ip = address.ip().to_string();
        }
    }

    pub(super) fn finish(mut self, passage: &Passage) {
        self.leave_queue(None);
        let Self { taps, record, scheme, parent, own, state, waited, .. } = self;
        let (length, labels) = (passage.arrived.elapsed(), passage.backend.as_ref().map(|it| it.labels.clone()));
        let RevisionLabels { namespace, service, configuration, revision } = labels.unwrap_or_default();
        let record = Arc::new(RequestRecord {
            code: passage.code,
            response_bytes: passage.bytes,
            seconds: length.as_secs_f64(),
            trace_id: own.or(parent).map(|context| format!("{:032x}", context.trace)).unwrap_or_default(),
            namespace,
            service,
            configuration,
            revision,
            ..record
        });
        if let Some(context) = own.filter(|_| !passage.is_probe) {
            let (parent, started) = (parent.map(|parent| parent.span), SystemTime::now() - length);
            taps.trace(Span { context, parent, state, started, scheme, waited, record: record.clone() });
        }
        if taps.logs(passage.is_probe) {
            taps.log(record);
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
