//! A handle to a component's compiled code.

use std::{pin::Pin, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    code::{Code, Lease},
    host::Host,
    load_error::LoadError,
    priority::{Priority, Urgency},
};

/// Requests that come this soon after a load has failed get the same error.
const RETRY_DELAY: Duration = Duration::from_secs(1);

type Fetch = Arc<dyn Fn() -> Pin<Box<dyn Future<Output = anyhow::Result<Vec<u8>>> + Send>> + Send + Sync>;

/// The code stays on disk while a clone exists.
#[derive(Clone)]
pub struct Component {
    pub(crate) code: Arc<Code>,
    pub(crate) host: Arc<Host>,
    refetch: Option<Fetch>,
}

impl Component {
    pub(crate) fn new(code: Arc<Code>, host: Arc<Host>) -> Self {
        Self { code, host, refetch: None }
    }

    /// Says how to get the component's bytes again, should its code on disk be lost or damaged.
    pub fn with_refetch<F>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<Vec<u8>>> + Send + 'static,
    {
        Self { refetch: Some(Arc::new(move || Box::pin(fetch()))), ..self }
    }

    /// Loads the code if need be.
    pub(crate) async fn lease(&self, may_use_pool: bool) -> Result<Lease, LoadError> {
        loop {
            let Some(lease) = self.code.lease(may_use_pool) else {
                Box::pin(self.load()).await?;
                continue;
            };
            if lease.has_become_busy {
                let (loader, code) = (self.host.loader.clone(), self.code.clone());
                self.host.background().spawn_blocking(move || loader.add_to_pool(&code));
            }
            if lease.is_first_since_sweep {
                self.host.loader.sweep_soon();
            }
            return Ok(lease);
        }
    }

    /// Goes on in the background if the future is dropped, since other requests may wait for it.
    pub(crate) async fn load(&self) -> Result<(), LoadError> {
        let mut failure = self.code.loading.clone().lock_owned().await;
        if self.code.is_loaded() {
            return Ok(());
        }
        if let Some((_, error)) = failure.as_ref().filter(|(time, _)| time.elapsed() < RETRY_DELAY) {
            return Err(error.clone());
        }
        let this = self.clone();
        let load = async move {
            let result = this.load_or_repair().await;
            *failure = result.clone().err().map(|error| (Instant::now(), error));
            result
        };
        self.host.threads().spawn(load).await?
    }

    async fn load_or_repair(&self) -> Result<(), LoadError> {
        let load = || {
            let (loader, code) = (self.host.loader.clone(), self.code.clone());
            self.host.background().spawn_blocking(move || loader.load(&code))
        };
        if load().await?? {
            return Ok(());
        }
        let this = self.clone();
        self.host.background().spawn(async move { this.repair().await }).await??;
        let changed = || LoadError::Unavailable("the compiled code is lost, and the image has changed since".into());
        load().await??.then_some(()).ok_or_else(changed)
    }

    async fn repair(&self) -> Result<(), LoadError> {
        let lost = |why: String| LoadError::Unavailable(format!("the compiled code is missing or damaged{why}"));
        let fetch = self.refetch.as_ref().ok_or_else(|| lost(String::new()))?;
        let wasm = fetch().await.map_err(|error| lost(format!(", and the image cannot be pulled: {error:#}")))?;
        self.host.loader.compile(None, wasm, &Priority::new(Urgency::Wanted)).await.map(drop)
    }
}
