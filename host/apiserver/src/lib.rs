//! The embedded Kubernetes API of `ebb up`: only the kinds that ebb uses, in one file on disk.

mod body;
mod catalog;
mod deletion;
mod discovery;
mod disk;
mod failure;
mod janitor;
mod listener;
mod older;
mod openapi;
mod ownership;
mod patch;
mod persistence;
mod read;
mod request;
mod router;
mod rules;
mod selector;
mod shape;
mod store;
mod table;
mod write;

use std::{
    convert::Infallible,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures::{future::BoxFuture, stream::BoxStream};
use kube::{
    Client,
    api::LogParams,
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse},
    },
};
use tokio::{net::TcpListener, sync::Notify};

use crate::{listener::Credential, request::Caller, store::Store};

/// What a cluster's webhooks do. The calls may block briefly.
pub trait Admission: Send + Sync {
    /// What reviews one request, however often its write is tried.
    fn for_request(&self) -> Arc<dyn Admission>;
    /// Makes the slow calls for lack of which a write was refused. Returns whether there were any.
    fn call_plugins(&self) -> BoxFuture<'_, bool>;
    fn mutate(&self, request: &AdmissionRequest<DynamicObject>) -> AdmissionResponse;
    fn validate(&self, request: &AdmissionRequest<DynamicObject>) -> AdmissionResponse;
}

/// What a kubelet does for `kubectl logs`.
pub trait Logs: Send + Sync {
    /// The error is a sentence for the user.
    fn read(&self, namespace: &str, pod: &str, choice: &LogParams) -> Result<BoxStream<'static, Bytes>, String>;
}

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    store: Store,
    credential: Credential,
    admission: OnceLock<Arc<dyn Admission>>,
    logs: OnceLock<Arc<dyn Logs>>,
    /// Wakes the janitor.
    untidy: Notify,
}

impl Server {
    /// Opens the store in `folder`, or starts one. No other process can open it until every clone is dropped.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let shared = Shared {
            folder: folder.into(),
            store: Store::open(folder)?,
            credential: Credential::generate()?,
            admission: OnceLock::new(),
            logs: OnceLock::new(),
            untidy: Notify::new(),
        };
        shared.create_lasting_namespaces()?;
        Ok(Self(Arc::new(shared)))
    }

    /// A client for ebb's own parts, whose writes need no admission.
    pub fn client(&self) -> Client {
        self.client_as(Caller::System)
    }

    /// A client that is treated as one with the kubeconfig is.
    pub fn user_client(&self) -> Client {
        self.client_as(Caller::User)
    }

    fn client_as(&self, caller: Caller) -> Client {
        let shared = self.0.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let response = router::answer(shared.clone(), caller, request.map(axum::body::Body::new));
            async { Ok::<_, Infallible>(response.await) }
        });
        Client::new(service, "default")
    }

    /// Until this is called, users cannot write.
    pub fn admit_with(&self, admission: Arc<dyn Admission>) {
        self.0.admission.get_or_init(|| admission);
    }

    pub fn log_with(&self, logs: Arc<dyn Logs>) {
        self.0.logs.get_or_init(|| logs);
    }

    /// Writes `kubeconfig` in the folder, for the listener at `address`.
    pub fn write_kubeconfig(&self, address: SocketAddr) -> anyhow::Result<()> {
        self.0.credential.write_kubeconfig(&self.0.folder, address)
    }

    /// Stores those of ebb's own changes that the disk has refused so far. Blocks on the disk.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.0.store.persistence.flush()
    }

    /// Answers over TLS, deletes what has lost its owner, and retries the writes that the disk has refused.
    pub async fn serve(&self, listener: TcpListener) -> Infallible {
        tokio::select! {
            never = listener::accept(&self.0, listener) => never,
            never = janitor::run(&self.0) => never,
            never = self.0.store.persistence.retry() => never,
        }
    }
}
