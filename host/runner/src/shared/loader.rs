//! Pulls and compiles components, a few at a time, since each is in memory whole until it is compiled.

use std::{pin::pin, sync::Arc};

use ebb_api::wasm::Source;
use ebb_link::runner::Assignment;
use futures::future::select_all;
use tokio::sync::{Semaphore, watch};

use super::options::SharedOptions;
use crate::{
    component::Component,
    load_error::LoadError,
    priority::{Priority, Urgency},
};

/// For each urgency. A revision may also take the turn of a lower one.
const TURNS: usize = 3;

pub struct Loader {
    options: Arc<SharedOptions>,
    turns: [(Urgency, Semaphore); 3],
}

impl Loader {
    pub fn new(options: Arc<SharedOptions>) -> Self {
        let urgencies = [Urgency::Idle, Urgency::Active, Urgency::Wanted];
        Self { options, turns: urgencies.map(|urgency| (urgency, Semaphore::new(TURNS))) }
    }

    pub async fn load(
        &self,
        assignment: watch::Receiver<Arc<Assignment>>,
        mut urgency: watch::Receiver<Urgency>,
    ) -> Result<Component, LoadError> {
        let turns = self.turns.iter().map(|(least, turns)| {
            let mut urgency = urgency.clone();
            Box::pin(async move {
                let _ = urgency.wait_for(|urgency| urgency >= least).await.map(drop);
                turns.acquire().await
            })
        });
        let _turn = select_all(turns).await.0;

        let (source, fetch) = (source(&assignment.borrow()), self.options.fetch.clone());
        let image = assignment.borrow().settings.image.clone();
        let fetch = move || fetch(assignment.borrow().clone());
        if let Some(component) = self.options.runtime.find(&source).await {
            return Ok(component.with_refetch(fetch));
        }
        let bytes = fetch().await.map_err(|error| LoadError::Unavailable(format!("cannot pull {image}: {error:#}")))?;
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
