//! The embedded Kubernetes API: only the kinds that ebb uses, in one file on disk.

mod body;
mod collection;
mod credential;
mod deletion;
mod discovery;
mod disk;
mod error;
mod gc;
mod json;
mod kinds;
mod listener;
mod managed_fields;
mod object;
mod openapi;
mod owners;
mod patch;
mod persistence;
mod prune;
mod read;
mod request;
mod response;
mod router;
mod schema;
mod selector;
mod store;
mod table;
mod trim;
mod v1alpha1;
mod validation;
mod write;
mod write_lock;

use std::{
    convert::Infallible,
    net::SocketAddr,
    path::Path,
    sync::{Arc, OnceLock},
};

use ebb_controller::Reviewer;
use ebb_kube::Tasks;
use kube::Client;
use tokio::{net::TcpListener, sync::watch};

use self::{
    credential::Credential,
    openapi::OpenApi,
    router::Router,
    store::{Caller, Store},
};
use crate::{data_dir::DataDir, logs::LogStore};

#[derive(Clone)]
pub struct ApiServer {
    router: Arc<Router>,
    credential: Arc<Credential>,
    data_dir: Arc<DataDir>,
}

impl ApiServer {
    /// Opens the store in the data directory, or starts one. No other process can open it while a clone exists.
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let data_dir = DataDir::open(data_dir)?;
        let store = Arc::new(Store::open(data_dir.clone())?);
        write::create_permanent_namespaces(&store)?;
        let router =
            Arc::new(Router { openapi: OpenApi::new(&store), store, logs: Arc::default(), reviewer: OnceLock::new() });
        Ok(Self { router, credential: Arc::new(Credential::generate()?), data_dir })
    }

    /// A client for the parts of ebb, whose writes skip admission.
    pub fn client(&self) -> Client {
        self.client_as(Caller::System)
    }

    /// A client that is treated like a user with the kubeconfig.
    pub fn user_client(&self) -> Client {
        self.client_as(Caller::User)
    }

    fn client_as(&self, caller: Caller) -> Client {
        let router = self.router.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let (router, request) = (router.clone(), request.map(axum::body::Body::new));
            async move { Ok::<_, Infallible>(router.handle(caller, request).await) }
        });
        Client::new(service, "default")
    }

    pub(crate) fn data_dir(&self) -> &Arc<DataDir> {
        &self.data_dir
    }

    /// The source of `kubectl logs`, which the node fills.
    pub(crate) fn logs(&self) -> &Arc<LogStore> {
        &self.router.logs
    }

    /// Marked as changed after each write to a kind of the core group. Unlike a watch, it copies no object.
    pub(crate) fn changed(&self, plural: &str) -> watch::Receiver<()> {
        self.router.store.core(plural).changed()
    }

    /// Until this is called, writes that need admission are refused.
    pub(crate) fn set_reviewer(&self, reviewer: Reviewer) {
        self.router.reviewer.get_or_init(|| reviewer);
    }

    /// Writes the kubeconfig in the data directory, for the listener at `address`.
    pub(crate) fn write_kubeconfig(&self, address: SocketAddr) -> anyhow::Result<()> {
        self.credential.write_kubeconfig(&self.data_dir, address)
    }

    /// Stores the changes by ebb that the disk has refused so far. Blocks on the disk.
    pub(crate) fn flush(&self) -> anyhow::Result<()> {
        self.router.store.persistence.flush()
    }

    pub(crate) fn start(&self, tasks: &mut Tasks, listener: TcpListener) {
        let store = &self.router.store;
        tasks.spawn("the API server", listener::serve(listener, self.credential.clone(), self.router.clone()));
        tasks.spawn("the garbage collector", gc::run(store.clone()));
        tasks.spawn("the return of freed memory", trim::after_bursts(store.clone()));
        tasks.spawn("the retrying of disk writes", store.persistence.clone().retry_backlog());
    }
}
