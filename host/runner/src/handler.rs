//! Calls a component's handler for one request.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::sync::oneshot;
use wasmtime::component::{Component, Linker};
use wasmtime_wasi_http::{
    WasiBody, WasiHttpView,
    p2::bindings::{
        ProxyPre,
        http::types::{ErrorCode, Scheme},
    },
};

use crate::{config::GuestConfig, guest::Guest, instantiate::instantiate, limits::Limits};

pub type Reply = oneshot::Sender<Result<Response<WasiBody>, ErrorCode>>;

/// A component that is linked, and ready to be instantiated.
pub struct Handler(ProxyPre<Guest>);

impl Handler {
    /// Runs at each wake.
    pub fn new(linker: &Linker<Guest>, component: &Component) -> anyhow::Result<Self> {
        let linked = linker.instantiate_pre(component).map_err(|error| anyhow!("{error:#}"));
        let proxy = ProxyPre::new(linked.context("the component imports more than WASI 0.2 and wasi:http")?);
        Ok(Self(proxy.ok().context("the component does not export wasi:http/incoming-handler@0.2")?))
    }

    /// Runs a fresh instance to its end, which may come after the reply.
    pub async fn handle(
        &self,
        config: &Arc<GuestConfig>,
        limits: &Limits,
        request: Request<Incoming>,
        reply: Reply,
    ) -> wasmtime::Result<()> {
        let (mut store, instance) =
            instantiate(self.0.instance_pre(), limits, |memory| Guest::new(config, memory)).await?;
        let proxy = wasmtime_wasi_http::p2::bindings::Proxy::new(&mut store, &instance)?;
        let is_secure = request.headers().get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let mut http = store.data_mut().http();
        let request = http.new_incoming_request(if is_secure { Scheme::Https } else { Scheme::Http }, request)?;
        let reply = http.new_response_outparam(reply)?;
        proxy.wasi_http_incoming_handler().call_handle(&mut store, request, reply).await?;
        store.data_mut().has_returned = true;
        Ok(())
    }
}
