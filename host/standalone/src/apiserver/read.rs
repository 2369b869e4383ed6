//! Gets, lists, watches and logs.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use ebb_kube::Key;
use futures::{Stream, StreamExt, stream};
use http::{StatusCode, header};
use kube::api::LogParams;
use serde_json::{Value, json};
use tokio::{sync::broadcast, time::Instant};

use crate::{
    apiserver::{
        collection::{Change, Subscription},
        error::{ApiError, ApiResult},
        object::Object,
        request::Request,
        response,
        selector::ObjectSelector,
        table, v1alpha1,
    },
    logs::LogStore,
};

const DEFAULT_WATCH_TIMEOUT_SECONDS: u32 = 3600;

pub fn get(request: Request) -> ApiResult<Response> {
    let selector = ObjectSelector::of(&request)?;
    if request.is_watch() {
        let lines = Watch::start(request, selector)?;
        return Ok(response::json(Body::from_stream(lines.map(Ok::<_, Infallible>))));
    }
    if let Some(name) = &request.name {
        return Ok(response::json(render(&request, &request.collection.find(request.namespace(), name)?)));
    }
    let Subscription { mut initial, version, .. } = request.collection.snapshot();
    initial.retain(|object| selector.matches(object));
    Ok(list(&request, &initial, version))
}

/// `limit` is not honoured, which the protocol allows.
pub fn list(request: &Request, objects: &[Arc<Object>], version: u64) -> Response {
    let objects = &Vec::from_iter(objects.iter().map(|object| v1alpha1::convert_stored(request, object)));
    if request.wants_table {
        return response::json(
            table::render(&request.kind().columns, &request.query.include_object, objects, &version.to_string())
                .to_string(),
        );
    }
    let (api_version, kind) = (request.api_version(), &request.kind().name);
    let items = objects.iter().map(|object| &*object.json).collect::<Vec<_>>().join(",");
    let head =
        format!(r#""apiVersion":"{api_version}","kind":"{kind}List","metadata":{{"resourceVersion":"{version}"}}"#);
    response::json(format!(r#"{{{head},"items":[{items}]}}"#))
}

fn render(request: &Request, object: &Arc<Object>) -> String {
    let object = &v1alpha1::convert_stored(request, object);
    if !request.wants_table {
        return object.json.to_string();
    }
    let version = object.metadata.resource_version.as_deref().unwrap_or_default();
    table::render(&request.kind().columns, &request.query.include_object, std::slice::from_ref(object), version)
        .to_string()
}

fn event(kind: &str, object: impl std::fmt::Display) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn expired() -> String {
    event("ERROR", ApiError::new(StatusCode::GONE, "too old resource version; list again").status())
}

struct Watch {
    request: Request,
    selector: ObjectSelector,
    /// The version of the last change that the watch has sent or skipped.
    version: u64,
}

impl Watch {
    fn start(request: Request, selector: ObjectSelector) -> ApiResult<impl Stream<Item = String> + use<>> {
        let (collection, query) = (request.collection.clone(), request.query.clone());
        let mut watch = Self { request, selector, version: 0 };
        let (lines, changes) = if query.send_initial_events || matches!(&*query.resource_version, "" | "0") {
            let Subscription { initial, version, changes } = collection.snapshot();
            watch.version = version;
            let selected = initial.iter().filter(|object| watch.selector.matches(object));
            let mut lines: Vec<_> = selected.map(|object| event("ADDED", render(&watch.request, object))).collect();
            if query.send_initial_events {
                lines.push(watch.bookmark(json!({"k8s.io/initial-events-end": "true"})));
            }
            (lines, Some(changes))
        } else {
            let version = query.resource_version.parse();
            watch.version = version.map_err(|_| ApiError::bad_request("resourceVersion must be a number"))?;
            match collection.since(watch.version) {
                Some(Subscription { initial, changes, .. }) => {
                    (initial.iter().filter_map(|change| watch.line(change)).collect(), Some(changes))
                }
                None => (vec![expired()], None),
            }
        };
        let seconds = query.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_WATCH_TIMEOUT_SECONDS);
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        let live = stream::unfold(changes.map(|changes| (watch, changes)), move |state| async move {
            let (mut watch, mut changes) = state?;
            match tokio::time::timeout_at(deadline, watch.next(&mut changes)).await {
                Ok(Some(line)) => Some((line, Some((watch, changes)))),
                Ok(None) => Some((expired(), None)),
                // The bookmark lets the client resume, however many changes its selector has skipped.
                Err(_) => watch.request.query.allow_watch_bookmarks.then(|| (watch.bookmark(json!({})), None)),
            }
        });
        Ok(stream::iter(lines).chain(live))
    }

    /// `None` once the client has fallen too far behind.
    async fn next(&mut self, changes: &mut broadcast::Receiver<Arc<Change>>) -> Option<String> {
        loop {
            let change = changes.recv().await.ok()?;
            if let Some(line) = self.line(&change) {
                return Some(line);
            }
        }
    }

    fn line(&mut self, change: &Change) -> Option<String> {
        self.version = change.version;
        let was_selected = change.old.as_ref().is_some_and(|old| self.selector.matches(old));
        let kind = match (was_selected, !change.is_removal && self.selector.matches(&change.new)) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return None,
        };
        Some(event(kind, render(&self.request, &change.new)))
    }

    fn bookmark(&self, annotations: Value) -> String {
        let (api_version, kind) = (self.request.api_version(), self.request.kind());
        let metadata = json!({"resourceVersion": self.version.to_string(), "annotations": annotations});
        event("BOOKMARK", json!({"apiVersion": api_version, "kind": kind.name, "metadata": metadata}))
    }
}

pub fn logs(logs: &LogStore, request: &Request) -> ApiResult<Response> {
    request.collection.find(request.namespace(), request.name())?;
    let query = &request.query;
    let params = LogParams {
        container: query.container.clone(),
        follow: query.follow,
        limit_bytes: query.limit_bytes,
        pretty: false,
        previous: query.previous,
        since_seconds: query.since_seconds,
        since_time: query.since_time,
        tail_lines: query.tail_lines,
        timestamps: query.timestamps,
    };
    let pod = Key::new(request.namespace(), request.name());
    let lines = logs.read(&pod, &params).map_err(ApiError::bad_request)?;
    Ok(([(header::CONTENT_TYPE, "text/plain")], Body::from_stream(lines.map(Ok::<_, Infallible>))).into_response())
}
