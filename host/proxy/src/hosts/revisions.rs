//! Chooses among the revisions of one host: by their percents, with or without affinity, or by the tag that a request names.

use std::{collections::BTreeMap, sync::Arc};

use ebb_api::ingress::{Tagging, Traffic};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::weighted::choose;
use crate::{
    access::Restrictions,
    backend::Backend,
    hashing::{hash, weighted_score},
    route_rules::RouteRules,
};

const TAG: HeaderName = HeaderName::from_static("knative-serving-tag");
const DEFAULT_ROUTE: HeaderName = HeaderName::from_static("knative-serving-default-route");

/// A backend is `None` if its revision does not exist.
pub struct Revisions {
    /// One for each revision, however many targets name it.
    splits: Vec<(u8, Revision)>,
    tags: Tags,
    pub restrictions: Restrictions,
    pub rules: Option<Arc<RouteRules>>,
}

struct Revision {
    /// Of its name.
    hash: u64,
    backend: Option<Arc<Backend>>,
}

enum Tags {
    Off,
    Own(HeaderValue),
    Among(Vec<Tagged>),
}

struct Tagged {
    name: String,
    is_hidden: bool,
    backend: Option<Arc<Backend>>,
}

/// The headers that tell the app by which tag the request was routed.
#[derive(Default)]
pub struct TagHeaders {
    tag: Option<HeaderValue>,
    is_default: bool,
}

impl Revisions {
    pub fn new(
        traffic: &Traffic,
        restrictions: Restrictions,
        rules: Option<Arc<RouteRules>>,
        backend: impl Fn(&str) -> Option<Arc<Backend>>,
    ) -> Self {
        let tags = match &traffic.tagging {
            None => Tags::Off,
            Some(Tagging::Own(name)) => name.try_into().map_or(Tags::Off, Tags::Own),
            Some(Tagging::Among(tags)) => Tags::Among(Vec::from_iter(tags.iter().map(|tag| Tagged {
                name: tag.name.clone(),
                is_hidden: tag.hidden,
                backend: backend(&tag.revision),
            }))),
        };
        let mut percents = BTreeMap::<&str, u8>::new();
        for split in &traffic.splits {
            let percent = percents.entry(&split.revision).or_default();
            *percent = percent.saturating_add(split.percent);
        }
        let revision = |name: &str| Revision { hash: hash(&[name.as_bytes()]), backend: backend(name) };
        let splits = percents.into_iter().map(|(name, percent)| (percent, revision(name))).collect();
        Self { splits, tags, restrictions, rules }
    }

    /// With an `affinity` key, a client moves only to a revision whose share has grown.
    pub fn choose(
        &self,
        headers: &HeaderMap,
        is_public: bool,
        affinity: Option<u64>,
    ) -> Option<(Arc<Backend>, TagHeaders)> {
        let (tagged, tag_headers) = match &self.tags {
            Tags::Off => (None, TagHeaders::default()),
            Tags::Own(name) => (None, TagHeaders { tag: Some(name.clone()), is_default: false }),
            Tags::Among(tags) => {
                let asked = headers.get(TAG);
                let tagged =
                    asked.and_then(|asked| tags.iter().find(|tag| *asked == tag.name && !(tag.is_hidden && is_public)));
                (tagged, TagHeaders { tag: asked.cloned(), is_default: tagged.is_none() })
            }
        };
        let backend = match (tagged, affinity) {
            (Some(tag), _) => &tag.backend,
            (None, None) => &choose(&self.splits)?.backend,
            (None, Some(key)) => {
                let scored = self.splits.iter().map(|(percent, it)| (weighted_score(key, it.hash, *percent), it));
                &scored.max_by(|(one, _), (other, _)| one.total_cmp(other))?.1.backend
            }
        };
        Some((backend.clone()?, tag_headers))
    }

    /// Whether any request with these headers could go to `backend`.
    pub fn lead_to(&self, backend: &Arc<Backend>, headers: &HeaderMap) -> bool {
        let is_it = |other: &Option<Arc<Backend>>| other.as_ref().is_some_and(|other| Arc::ptr_eq(other, backend));
        let is_asked = |tag: &Tagged| headers.get(TAG).is_some_and(|asked| *asked == tag.name) && is_it(&tag.backend);
        self.splits.iter().any(|(percent, other)| *percent > 0 && is_it(&other.backend))
            || matches!(&self.tags, Tags::Among(tags) if tags.iter().any(is_asked))
    }
}

impl TagHeaders {
    pub fn write(self, headers: &mut HeaderMap) {
        self.tag.map(|tag| headers.insert(TAG, tag));
        self.is_default.then(|| headers.insert(DEFAULT_ROUTE, HeaderValue::from_static("true")));
    }
}
