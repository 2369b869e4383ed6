//! What a request for a resource asks for, read from its path, query and headers.

use std::sync::Arc;

use ebb_api::v1alpha1;
use http::{HeaderName, StatusCode, header, request::Parts};
use serde::Deserialize;

use crate::{
    Admission,
    catalog::NAMESPACES,
    failure::{Failure, Outcome},
    store::{Shelf, Store},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    System,
    User,
}

#[derive(Clone)]
pub struct Request {
    pub caller: Caller,
    pub shelf: Arc<Shelf>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub query: Query,
    pub content_type: String,
    pub wants_table: bool,
    /// Whether it is in the older version of `serving.knative.dev`, and not in the one that is stored.
    pub is_v1alpha1: bool,
    /// For a write, once ebb has started.
    pub admission: Option<Arc<dyn Admission>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    pub label_selector: String,
    pub field_selector: String,
    pub watch: Option<String>,
    pub resource_version: String,
    pub send_initial_events: bool,
    pub allow_watch_bookmarks: bool,
    pub timeout_seconds: Option<u32>,
    pub include_object: String,
    pub dry_run: Option<String>,
    pub field_manager: String,
    pub field_validation: String,
    pub force: bool,
    pub propagation_policy: Option<String>,
    pub grace_period_seconds: Option<i64>,
    pub container: Option<String>,
    pub follow: bool,
    pub previous: bool,
    pub timestamps: bool,
    pub tail_lines: Option<i64>,
    pub limit_bytes: Option<i64>,
    pub since_seconds: Option<i64>,
    pub since_time: Option<jiff::Timestamp>,
}

impl Request {
    pub fn read(store: &Store, caller: Caller, parts: &Parts) -> Outcome<Self> {
        let path = parts.uri.path();
        let unknown = || Failure::new(StatusCode::NOT_FOUND, format!("the API of `ebb up` does not serve {path}"));
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let (group, version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Err(unknown()),
        };
        let (namespace, rest) = match rest {
            [NAMESPACES, namespace, rest @ ..] if !matches!(rest, [] | ["status" | "finalize"]) => {
                (Some(namespace.to_string()), rest)
            }
            _ => (None, rest),
        };
        let shelf = store.shelves.iter().find(|shelf| {
            let kind = &shelf.kind;
            kind.group == group
                && kind.versions().any(|served| served == version)
                && rest.first() == Some(&kind.plural.as_str())
        });
        let shelf = shelf.ok_or_else(unknown)?.clone();
        let [name, subresource] = [1, 2].map(|index| rest.get(index).map(ToString::to_string));
        let is_scoped = match shelf.kind.is_namespaced {
            true => namespace.is_some() || name.is_none(),
            false => namespace.is_none(),
        };
        if !is_scoped {
            return Err(unknown());
        }

        let text = |name: HeaderName| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let first = |text: &str, separator| text.split(separator).next().unwrap_or_default().trim().to_owned();
        let query = axum::extract::Query::<Query>::try_from_uri(&parts.uri);
        let mut query = query.map_err(|error| Failure::bad_request(error.body_text()))?.0;
        if query.field_manager.is_empty() {
            query.field_manager = first(text(header::USER_AGENT), '/');
        }
        let (content_type, wants_table) =
            (first(text(header::CONTENT_TYPE), ';'), text(header::ACCEPT).contains("as=Table"));
        let is_v1alpha1 = shelf.kind.version != version;
        Ok(Self {
            caller,
            shelf,
            namespace,
            name,
            subresource,
            query,
            content_type,
            wants_table,
            is_v1alpha1,
            admission: None,
        })
    }

    /// One that ebb makes of itself.
    pub fn internal(shelf: &Arc<Shelf>, namespace: &str, name: &str) -> Self {
        Self {
            caller: Caller::System,
            shelf: shelf.clone(),
            namespace: shelf.kind.is_namespaced.then(|| namespace.into()),
            name: Some(name.into()),
            subresource: None,
            query: Query { field_manager: "ebb".into(), ..Query::default() },
            content_type: String::new(),
            wants_table: false,
            is_v1alpha1: false,
            admission: None,
        }
    }

    pub fn api_version(&self) -> String {
        if self.is_v1alpha1 { v1alpha1::API_VERSION.into() } else { self.shelf.kind.api_version() }
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn is_for_status(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.query.watch.as_deref(), Some("true" | "1"))
    }
}
