//! What the request path reads: whether to count a request, and where its span and its line go.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_api::config::{LineFormat, RequestLog, RequestRecord};
use parking_lot::RwLock;

use crate::{Span, TraceContext, queue::LossyQueue, request_log::LoggedRequest};

#[derive(Default)]
pub struct RequestSwitches {
    is_counting_off: AtomicBool,
    /// Spares a request the lock while requests are neither traced nor logged.
    has_sinks: AtomicBool,
    sinks: RwLock<Option<Arc<RequestSinks>>>,
}

impl RequestSwitches {
    #[inline]
    pub fn counts_requests(&self) -> bool {
        !self.is_counting_off.load(Relaxed)
    }

    /// `None` while requests are neither traced nor logged.
    #[inline]
    pub fn sinks(&self) -> Option<Arc<RequestSinks>> {
        if self.has_sinks.load(Relaxed) { self.sinks.read().clone() } else { None }
    }

    pub(crate) fn set(&self, counts_requests: bool, sinks: RequestSinks) {
        let has_sinks = sinks.spans.is_some() || sinks.lines.is_some();
        *self.sinks.write() = has_sinks.then(|| Arc::new(sinks));
        self.has_sinks.store(has_sinks, Relaxed);
        self.is_counting_off.store(!counts_requests, Relaxed);
    }
}

/// The queues of the span exporter and the request log. Each exporter ends once this is dropped and its queue is empty.
#[derive(Default)]
pub struct RequestSinks {
    /// With the rate of sampling.
    pub(crate) spans: Option<(LossyQueue<Span>, f64)>,
    pub(crate) lines: Option<(LossyQueue<LoggedRequest>, RequestLog)>,
}

impl RequestSinks {
    /// The context of a request's span, if it gets one.
    pub fn sample(&self, parent: Option<TraceContext>) -> Option<TraceContext> {
        TraceContext::sample(parent, self.spans.as_ref()?.1)
    }

    pub fn logs(&self, is_probe: bool) -> bool {
        self.lines.as_ref().is_some_and(|(_, log)| log.has_probes || !is_probe)
    }

    pub fn logs_headers(&self) -> bool {
        self.lines.as_ref().and_then(|(_, log)| log.format.as_ref()).is_some_and(LineFormat::reads_headers)
    }

    pub fn trace(&self, span: Span) {
        if let Some((queue, _)) = &self.spans {
            queue.push(span);
        }
    }

    pub fn log(&self, record: Arc<RequestRecord>, waited: Duration) {
        if let Some((queue, _)) = &self.lines {
            queue.push((record, waited));
        }
    }
}
