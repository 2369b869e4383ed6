//! The memory that the runner holds for an instance: headers, bodies and the buffers of streams.
//!
//! wasmtime bounds each of these alone, but a thousand handles of two megabytes each would still take the memory of
//! other revisions. So what exceeds [`FREE_BYTES`] counts against the component's memory limit.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use http::HeaderMap;
use wasmtime::{Store, component::ResourceTable};
use wasmtime_wasi::{
    filesystem::Descriptor,
    p2::{DynInputStream, DynOutputStream},
};
use wasmtime_wasi_http::{
    FieldMap,
    p2::{
        bindings::http::types::{Method, Scheme},
        body::HostOutgoingBody,
        types::{HostIncomingResponse, HostOutgoingRequest, HostOutgoingResponse},
    },
    p3,
};

/// More than an ordinary request needs.
pub const FREE_BYTES: usize = 2 << 20;

/// For the resources of WASI.
pub const MAX_HANDLES: usize = 1024;

/// The most that one call copies from the component to the runner, or asks for as random bytes.
pub const MAX_CALL_BYTES: usize = 4 << 20;

/// The most that a stream reads or writes at once.
pub const CHUNK_BYTES: usize = 64 << 10;

/// wasmtime queues two chunks of an outgoing body.
const BODY_BYTES: usize = 2 * CHUNK_BYTES;

/// What a header takes besides its name and value.
const FIELD_BYTES: usize = 128;

/// The most that the instance's `nth` outgoing body takes in one write. Handwritten handlers often write a whole body
/// without asking how much fits, so the first two bodies take as much as with `wasmtime serve`.
pub fn chunk_bytes(nth: usize) -> usize {
    if nth <= 2 { wasmtime_wasi_http::p2::DEFAULT_OUTGOING_BODY_CHUNK_SIZE } else { CHUNK_BYTES }
}

/// Bounds the tables that wasmtime keeps for a store.
pub fn limit_store<T>(store: &mut Store<T>) {
    store.set_hostcall_fuel(MAX_CALL_BYTES);
    // These include the resources that the parts of a composed component give to one another.
    store.set_max_component_handles(16 * MAX_HANDLES);
    // The tasks, streams and futures of WASI 0.3. A stream or a future takes three entries.
    if let Some(table) = store.concurrent_resource_table() {
        table.set_max_capacity(4 * MAX_HANDLES);
    }
}

/// Measures what the runner holds for one instance.
#[derive(Default)]
pub struct Meter {
    /// The bytes of outgoing requests, from when they are sent until their response is dropped.
    requests: Option<Arc<AtomicUsize>>,
    /// The size of the largest headers so far. Any body may have them as its trailers, where they cannot be measured.
    largest_fields: usize,
}

/// What one outgoing request holds.
pub struct Held {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Meter {
    pub fn begin_request(&mut self, headers: &HeaderMap) -> Held {
        let mut held = Held { total: self.requests.get_or_insert_default().clone(), bytes: 0 };
        held.add(headers);
        held
    }

    pub fn measure(&mut self, table: &mut ResourceTable) -> usize {
        let resources: usize = table.iter_mut().map(|resource| self.resource_bytes(resource)).sum();
        let with_trailers =
            |total: &Arc<AtomicUsize>| total.load(Relaxed) + (Arc::strong_count(total) - 1) * self.largest_fields;
        resources + self.requests.as_ref().map_or(0, with_trailers)
    }

    /// A buffer counts as full, since wasmtime does not tell. So does an open file, which bounds descriptors too.
    fn resource_bytes(&mut self, resource: &dyn Any) -> usize {
        let body_bytes = BODY_BYTES + self.largest_fields;
        if let Some(fields) = resource.downcast_ref::<FieldMap>() {
            let bytes = header_bytes(fields);
            self.largest_fields = self.largest_fields.max(bytes);
            bytes
        } else if resource.is::<DynInputStream>() || resource.is::<DynOutputStream>() || resource.is::<Descriptor>() {
            CHUNK_BYTES
        } else if resource.is::<HostOutgoingBody>() {
            BODY_BYTES
        } else if let Some(response) = resource.downcast_ref::<HostOutgoingResponse>() {
            header_bytes(&response.headers) + response.body.as_ref().map_or(0, |_| body_bytes)
        } else if let Some(request) = resource.downcast_ref::<HostOutgoingRequest>() {
            let method = if let Method::Other(method) = &request.method { Some(method) } else { None };
            let scheme = if let Some(Scheme::Other(scheme)) = &request.scheme { Some(scheme) } else { None };
            let texts = [method, scheme, request.authority.as_ref(), request.path_with_query.as_ref()];
            let text_bytes: usize = texts.into_iter().flatten().map(String::len).sum();
            header_bytes(&request.headers) + text_bytes + request.body.as_ref().map_or(0, |_| body_bytes)
        } else if let Some(response) = resource.downcast_ref::<HostIncomingResponse>() {
            header_bytes(&response.headers)
        } else if let Some(request) = resource.downcast_ref::<p3::Request>() {
            let authority = request.authority.as_ref().map_or(0, |authority| authority.as_str().len());
            let path = request.path_with_query.as_ref().map_or(0, |path| path.as_str().len());
            header_bytes(&request.headers) + request.method.as_str().len() + authority + path
        } else if let Some(response) = resource.downcast_ref::<p3::Response>() {
            header_bytes(&response.headers)
        } else {
            0
        }
    }
}

impl Held {
    /// Adds a request or a response.
    pub fn add(&mut self, headers: &HeaderMap) {
        let bytes = header_bytes(headers) + BODY_BYTES;
        self.bytes += bytes;
        self.total.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

fn header_bytes(headers: &HeaderMap) -> usize {
    let text: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    text + headers.capacity().max(headers.len()) * FIELD_BYTES
}
