//! Chooses among the revisions of one host: by their percents, or by the tag that a request names.

use std::sync::Arc;

use ebb_api::ingress::{Tagging, Traffic};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::weighted::choose;
use crate::{access::Restrictions, backend::Backend};

const TAG: HeaderName = HeaderName::from_static("knative-serving-tag");
const DEFAULT_ROUTE: HeaderName = HeaderName::from_static("knative-serving-default-route");

/// A backend is `None` if its revision does not exist.
pub struct Revisions {
    splits: Vec<(u8, Option<Arc<Backend>>)>,
    tags: Tags,
    pub restrictions: Restrictions,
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
    pub fn new(traffic: &Traffic, restrictions: Restrictions, backend: impl Fn(&str) -> Option<Arc<Backend>>) -> Self {
        let tags = match &traffic.tagging {
            None => Tags::Off,
            Some(Tagging::Own(name)) => name.try_into().map_or(Tags::Off, Tags::Own),
            Some(Tagging::Among(tags)) => Tags::Among(Vec::from_iter(tags.iter().map(|tag| Tagged {
                name: tag.name.clone(),
                is_hidden: tag.hidden,
                backend: backend(&tag.revision),
            }))),
        };
        Self {
            splits: traffic.splits.iter().map(|split| (split.percent, backend(&split.revision))).collect(),
            tags,
            restrictions,
        }
    }

    pub fn choose(&self, headers: &HeaderMap, is_public: bool) -> Option<(Arc<Backend>, TagHeaders)> {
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
        let backend = tagged.map(|tag| &tag.backend).or_else(|| choose(&self.splits))?;
        Some((backend.clone()?, tag_headers))
    }

    /// Whether any request with these headers could go to `backend`.
    pub fn lead_to(&self, backend: &Arc<Backend>, headers: &HeaderMap) -> bool {
        let is_it = |other: &Option<Arc<Backend>>| other.as_ref().is_some_and(|other| Arc::ptr_eq(other, backend));
        let is_asked = |tag: &Tagged| headers.get(TAG).is_some_and(|asked| *asked == tag.name) && is_it(&tag.backend);
        self.splits.iter().any(|(percent, other)| *percent > 0 && is_it(other))
            || matches!(&self.tags, Tags::Among(tags) if tags.iter().any(is_asked))
    }
}

impl TagHeaders {
    pub fn write(self, headers: &mut HeaderMap) {
        self.tag.map(|tag| headers.insert(TAG, tag));
        self.is_default.then(|| headers.insert(DEFAULT_ROUTE, HeaderValue::from_static("true")));
    }
}
