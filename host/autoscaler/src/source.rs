//! Answers what a policy reads about its revision during one call.

use std::sync::{Arc, OnceLock};

use ebb_api::{keys, serving::Revision};
use ebb_kube::Key;
use ebb_link_server::ResponseSubscription;
use ebb_sandbox::revision::{Identity, Responses, Source, Usage};
use kube::ResourceExt;

use crate::{
    context::Context,
    snapshot::Snapshot,
    usage::{Reader, Usages},
};

/// A policy's subscription to its revision's responses, which is kept between its calls.
pub type Subscription = Option<Arc<ResponseSubscription>>;

pub struct RevisionSource {
    context: Arc<Context>,
    usages: Arc<Usages>,
    reader: Reader,
    revision: Arc<Revision>,
    responses: OnceLock<Arc<ResponseSubscription>>,
}

impl RevisionSource {
    pub fn new(
        context: &Arc<Context>,
        usages: &Arc<Usages>,
        reader: Reader,
        snapshot: &Snapshot,
        earlier: Subscription,
    ) -> Arc<Self> {
        let responses = earlier.map(OnceLock::from).unwrap_or_default();
        Arc::new(Self {
            context: context.clone(),
            usages: usages.clone(),
            reader,
            revision: snapshot.revision.clone(),
            responses,
        })
    }

    /// The earlier subscription, or the one that a read has begun.
    pub fn subscription(&self) -> Subscription {
        self.responses.get().cloned()
    }

    fn key(&self) -> Key {
        Key::of(&*self.revision)
    }
}

impl Source for RevisionSource {
    fn identity(&self) -> Identity {
        // A batch reuses its snapshot, and a change of labels makes no new one.
        let latest = self.context.cluster.revisions.get(&self.key());
        let revision = latest.as_ref().unwrap_or(&self.revision);
        Identity {
            name: revision.name_any(),
            namespace: revision.namespace().unwrap_or_default(),
            service: revision.labels().get(keys::SERVICE).cloned(),
            labels: revision.labels().clone().into_iter().collect(),
        }
    }

    fn responses(&self, seconds: u32) -> Responses {
        let subscribe = || Arc::new(ResponseSubscription::new(&self.context.links, &self.key()));
        let (covered, responses) = self.responses.get_or_init(subscribe).recent(seconds);
        Responses::new(covered, &responses)
    }

    fn usage(&self) -> Usage {
        self.usages.read(&self.key(), self.reader)
    }
}
