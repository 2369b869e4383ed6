//! What a request for a resource asks for, read from its path, query and headers.

use std::sync::Arc;

use ebb_api::v1alpha1;
use ebb_controller::Reviewer;
use http::{HeaderName, StatusCode, header, request::Parts};
use serde::Deserialize;

use crate::apiserver::{
    collection::Collection,
    error::{ApiError, ApiResult},
    kinds::{Kind, NAMESPACES},
    store::{Caller, Store},
};

#[derive(Clone)]
pub struct Request {
    pub caller: Caller,
    pub collection: Arc<Collection>,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    pub query: Query,
    pub content_type: String,
    pub wants_table: bool,
    /// Whether the request is for `serving.knative.dev/v1alpha1`, which is not the storage version.
    pub is_v1alpha1: bool,
    /// Admission for a user's write. `None` until the controller has started.
    pub reviewer: Option<Arc<Reviewer>>,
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
    pub fn parse(store: &Store, caller: Caller, parts: &Parts) -> ApiResult<Self> {
        let path = parts.uri.path();
        let unknown = || ApiError::new(StatusCode::NOT_FOUND, format!("the API of `ebb up` does not serve {path}"));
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
        let collection = store.collections.iter().find(|collection| {
            let kind = &collection.kind;
            kind.group == group
                && kind.versions().any(|served| served == version)
                && rest.first() == Some(&kind.plural.as_str())
        });
        let collection = collection.ok_or_else(unknown)?.clone();
        let [name, subresource] = [1, 2].map(|index| rest.get(index).map(ToString::to_string));
        let is_scoped = match collection.kind.is_namespaced {
            true => namespace.is_some() || name.is_none(),
            false => namespace.is_none(),
        };
        if !is_scoped {
            return Err(unknown());
        }

        let text = |name: HeaderName| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let first = |text: &str, separator| text.split(separator).next().unwrap_or_default().trim().to_owned();
        let query = axum::extract::Query::<Query>::try_from_uri(&parts.uri);
        let mut query = query.map_err(|error| ApiError::bad_request(error.body_text()))?.0;
        if query.field_manager.is_empty() {
            query.field_manager = first(text(header::USER_AGENT), '/');
        }
        let (content_type, wants_table) =
            (first(text(header::CONTENT_TYPE), ';'), text(header::ACCEPT).contains("as=Table"));
        let is_v1alpha1 = collection.kind.version != version;
        Ok(Self {
            caller,
            collection,
            namespace,
            name,
            subresource,
            query,
            content_type,
            wants_table,
            is_v1alpha1,
            reviewer: None,
        })
    }

    /// A request that the API server makes itself, such as for garbage collection.
    pub fn internal(collection: &Arc<Collection>, namespace: &str, name: &str) -> Self {
        Self {
            caller: Caller::System,
            collection: collection.clone(),
            namespace: collection.kind.is_namespaced.then(|| namespace.into()),
            name: Some(name.into()),
            subresource: None,
            query: Query { field_manager: "ebb".into(), ..Query::default() },
            content_type: String::new(),
            wants_table: false,
            is_v1alpha1: false,
            reviewer: None,
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.collection.kind
    }

    pub fn api_version(&self) -> String {
        if self.is_v1alpha1 { v1alpha1::API_VERSION.into() } else { self.kind().api_version() }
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
