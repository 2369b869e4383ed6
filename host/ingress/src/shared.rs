//! What the KIngress reconciler and the proxy Service reconciler share.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ebb_api::status::Condition;
use ebb_kube::{dynamic::Subscription, queue::Queue};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{context::Context, work_item::WorkItem, xds::XdsStore};

pub struct Shared {
    pub context: Arc<Context>,
    pub queue: Arc<Queue<WorkItem>>,
    pub xds: Arc<XdsStore>,
    /// By namespace: why the Service through which gateways reach the proxies cannot be written.
    pub proxy_service_failures: Mutex<HashMap<String, Condition>>,
    is_leading: AtomicBool,
}

/// One pass of a reconciler over one item.
pub struct Reconciliation<'a> {
    pub shared: &'a Shared,
    /// Queues the item again when anything that is read through it changes.
    pub subscription: &'a Subscription,
    pub now: Now,
}

#[derive(Clone, Copy)]
pub struct Now {
    /// For delays, which a step of the wall clock must not change.
    pub instant: Instant,
    /// For conditions.
    pub timestamp: Timestamp,
}

/// This replica writes objects and statuses until the guard is dropped.
pub struct LeadingGuard<'a>(&'a AtomicBool);

impl Drop for LeadingGuard<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

impl Shared {
    pub fn new(context: Arc<Context>) -> Self {
        let (queue, xds, proxy_service_failures, is_leading) = Default::default();
        Self { context, queue, xds, proxy_service_failures, is_leading }
    }

    pub fn start_leading(&self) -> LeadingGuard<'_> {
        self.is_leading.store(true, Relaxed);
        LeadingGuard(&self.is_leading)
    }

    pub fn is_leading(&self) -> bool {
        self.is_leading.load(Relaxed)
    }
}
