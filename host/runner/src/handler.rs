//! Calls a component's handler for one request.

mod p3;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::sync::oneshot;
use wasmtime::{
    Store,
    component::{Component, InstancePre, Linker},
};
use wasmtime_wasi_http::{
    Error, WasiBody, WasiHttpView,
    p2::bindings::{Proxy, ProxyIndices, http::types::Scheme},
    p3::bindings::ServiceIndices,
};

use crate::{config::GuestConfig, guest::Guest, instantiate::instantiate, limits::Limits, network::Network};

pub type Reply = oneshot::Sender<Result<Response<WasiBody>, Error>>;

/// A component that is linked, and ready to be instantiated.
pub struct Handler {
    component: InstancePre<Guest>,
    export: Export,
}

enum Export {
    P2(ProxyIndices),
    P3(ServiceIndices),
}

impl Handler {
    /// Runs at each wake.
    pub fn new(linker: &Linker<Guest>, component: &Component) -> anyhow::Result<Self> {
        let linked = linker.instantiate_pre(component).map_err(|error| anyhow!("{error:#}"));
        let component = linked.context("the component imports what ebb does not provide")?;
        let export = ProxyIndices::new(&component).map(Export::P2).or_else(|p2| {
            let p3 = ServiceIndices::new(&component).map(Export::P3);
            p3.map_err(|p3| anyhow!("the component exports no handler of wasi:http: {p2:#}; {p3:#}"))
        })?;
        Ok(Self { component, export })
    }

    /// Runs a fresh instance to its end, which may come after the reply.
    pub async fn handle(
        &self,
        config: &Arc<GuestConfig>,
        network: &Arc<Network>,
        limits: &Limits,
        request: Request<Incoming>,
        reply: Reply,
    ) -> wasmtime::Result<()> {
        let new_guest = |memory| Guest::new(config, network, memory);
        let (mut store, instance) = instantiate(&self.component, limits, new_guest).await?;
        let is_secure = request.headers().get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let result = match &self.export {
            Export::P2(export) => {
                let proxy = export.load(&mut store, &instance)?;
                call_p2(&mut store, proxy, request, is_secure, reply).await
            }
            Export::P3(export) => {
                let service = export.load(&mut store, &instance)?;
                // Boxed, so that a request to a handler of WASI 0.2 does not carry its size.
                Box::pin(p3::call(&mut store, service, request, is_secure, reply)).await
            }
        };
        let guest = store.data_mut();
        guest.has_returned = result.is_ok();
        guest.out_of_memory.take().map_or(result, Err)
    }
}

async fn call_p2(
    store: &mut Store<Guest>,
    proxy: Proxy,
    request: Request<Incoming>,
    is_secure: bool,
    reply: Reply,
) -> wasmtime::Result<()> {
    let mut http = store.data_mut().http();
    let request = http.new_incoming_request(if is_secure { Scheme::Https } else { Scheme::Http }, request)?;
    let reply = http.new_response_outparam_from_callback(|response| drop(reply.send(response.map_err(Into::into))))?;
    proxy.wasi_http_incoming_handler().call_handle(store, request, reply).await
}
