//! Pulls and compiles components, a few at a time, since each is in memory whole until it is compiled.

use std::{pin::pin, sync::Arc};

use ebb_api::wasm::Source;
use ebb_link::runner::Assignment;
use futures::{FutureExt, future::select_all};
use tokio::{
    sync::{Semaphore, SemaphorePermit, watch},
    task::unconstrained,
};

use super::options::SharedOptions;
use crate::{
    component::Component,
    load_error::LoadError,
    priority::{Priority, Urgency},
};

/// A larger component takes seconds to compile, so it must not hold a turn for which small ones wait.
const MAX_SMALL_BYTES: usize = 4 << 20;

pub struct Loader {
    options: Arc<SharedOptions>,
    /// For every pull, and for the compile of a small component.
    small: Turns,
    large: Turns,
    /// In place of `small`, since a registry that does not answer holds a turn for minutes.
    retries: Turns,
}

/// The same number for each urgency. A revision may also take a turn of a lower urgency.
struct Turns([(Urgency, Semaphore); 3]);

impl Turns {
    fn new(count: usize) -> Self {
        Self([Urgency::Idle, Urgency::Active, Urgency::Wanted].map(|urgency| (urgency, Semaphore::new(count))))
    }

    async fn take(&self, urgency: &watch::Receiver<Urgency>) -> Option<SemaphorePermit<'_>> {
        let turns = self.0.iter().map(|(least, turns)| {
            let mut urgency = urgency.clone();
            Box::pin(async move {
                urgency.wait_for(|urgency| urgency >= least).await.ok()?;
                turns.acquire().await.ok()
            })
        });
        select_all(turns).await.0
    }
}

impl Loader {
    pub fn new(options: Arc<SharedOptions>) -> Self {
        Self { options, small: Turns::new(3), large: Turns::new(2), retries: Turns::new(3) }
    }

    pub async fn load(
        &self,
        assignment: watch::Receiver<Arc<Assignment>>,
        mut urgency: watch::Receiver<Urgency>,
        is_retry: bool,
    ) -> Result<Component, LoadError> {
        let (source, fetch) = (source(&assignment.borrow()), self.options.fetch.clone());
        let image = assignment.borrow().settings.image.clone();
        let fetch = move || fetch(assignment.borrow().clone());
        if let Some(component) = self.options.runtime.find(&source).await {
            return Ok(component.with_refetch(fetch));
        }
        let mut _turn = if is_retry { &self.retries } else { &self.small }.take(&urgency).await;
        let unavailable = |error| LoadError::Unavailable(format!("cannot pull {image}: {error:#}"));
        let mut bytes = fetch().await.map_err(unavailable)?;
        if bytes.len() > MAX_SMALL_BYTES {
            _turn = unconstrained(self.large.take(&urgency)).now_or_never().flatten();
            if _turn.is_none() {
                // A second pull costs less than any number of large components waiting in memory.
                drop(bytes);
                _turn = self.large.take(&urgency).await;
                bytes = fetch().await.map_err(unavailable)?;
            }
        }
        let priority = Priority::new(*urgency.borrow());
        let mut compile = pin!(self.options.runtime.compile(&source, bytes, &priority));
        loop {
            tokio::select! {
                component = &mut compile => return Ok(component?.with_refetch(fetch)),
                Ok(()) = urgency.changed() => priority.raise(*urgency.borrow()),
            }
        }
    }
}

/// The name under which compiled code is found again. A tag may have moved by the time that another revision names it.
fn source(Assignment { settings, revision_uid, .. }: &Assignment) -> String {
    match settings.image.parse() {
        Ok(Source::Hello) => format!("{}@sha256:{}", settings.image, ebb_registry::sha256(crate::bundled::HELLO)),
        _ if settings.image.contains("@sha256:") => settings.image.clone(),
        _ => format!("{} {revision_uid}", settings.image),
    }
}
