//! Gets, lists, watches and logs.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use http::{StatusCode, header};
use kube::api::LogParams;
use serde_json::{Value, json};
use tokio::{sync::broadcast, time::Instant};

use crate::{
    Shared,
    failure::{Failure, Outcome},
    older,
    request::Request,
    router,
    selector::Selection,
    store::{Change, Object, Subscription},
    table,
};

const DEFAULT_WATCH_SECONDS: u32 = 3600;

pub fn answer(request: Request) -> Outcome<Response> {
    let selection = Selection::of(&request)?;
    if request.is_watch() {
        let lines = Watch::start(request, selection)?;
        return Ok(router::json(Body::from_stream(lines.map(Ok::<_, Infallible>))));
    }
    if let Some(name) = &request.name {
        return Ok(router::json(show(&request, &request.shelf.find(request.namespace(), name)?)));
    }
    let Subscription { mut past, version, .. } = request.shelf.snapshot();
    past.retain(|object| selection.matches(object));
    Ok(list(&request, &past, version))
}

/// `limit` is not honoured, which the protocol allows.
pub fn list(request: &Request, objects: &[Arc<Object>], version: u64) -> Response {
    let objects = &Vec::from_iter(objects.iter().map(|object| older::object(request, object)));
    if request.wants_table {
        return router::json(table::render(request, objects, &version.to_string()).to_string());
    }
    let (api_version, kind) = (request.api_version(), &request.shelf.kind.name);
    let items = objects.iter().map(|object| &*object.json).collect::<Vec<_>>().join(",");
    let head =
        format!(r#""apiVersion":"{api_version}","kind":"{kind}List","metadata":{{"resourceVersion":"{version}"}}"#);
    router::json(format!(r#"{{{head},"items":[{items}]}}"#))
}

fn show(request: &Request, object: &Arc<Object>) -> String {
    let object = &older::object(request, object);
    if !request.wants_table {
        return object.json.to_string();
    }
    let version = object.metadata.resource_version.as_deref().unwrap_or_default();
    table::render(request, std::slice::from_ref(object), version).to_string()
}

fn event(kind: &str, object: impl std::fmt::Display) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn expired() -> String {
    event("ERROR", Failure::new(StatusCode::GONE, "too old resource version; list again").status())
}

struct Watch {
    request: Request,
    selection: Selection,
    /// Of the last change that was looked at.
    version: u64,
}

impl Watch {
    fn start(request: Request, selection: Selection) -> Outcome<impl Stream<Item = String> + use<>> {
        let (shelf, query) = (request.shelf.clone(), request.query.clone());
        let mut watch = Self { request, selection, version: 0 };
        let (lines, changes) = if query.send_initial_events || matches!(&*query.resource_version, "" | "0") {
            let Subscription { past, version, changes } = shelf.snapshot();
            watch.version = version;
            let chosen = past.iter().filter(|object| watch.selection.matches(object));
            let mut lines: Vec<_> = chosen.map(|object| event("ADDED", show(&watch.request, object))).collect();
            if query.send_initial_events {
                lines.push(watch.bookmark(json!({"k8s.io/initial-events-end": "true"})));
            }
            (lines, Some(changes))
        } else {
            let version = query.resource_version.parse();
            watch.version = version.map_err(|_| Failure::bad_request("resourceVersion must be a number"))?;
            match shelf.since(watch.version) {
                Some(Subscription { past, changes, .. }) => {
                    (past.iter().filter_map(|change| watch.line(change)).collect(), Some(changes))
                }
                None => (vec![expired()], None),
            }
        };
        let seconds = query.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_WATCH_SECONDS);
        let end = Instant::now() + Duration::from_secs(seconds.into());
        let live = stream::unfold(changes.map(|changes| (watch, changes)), move |state| async move {
            let (mut watch, mut changes) = state?;
            match tokio::time::timeout_at(end, watch.next(&mut changes)).await {
                Ok(Some(line)) => Some((line, Some((watch, changes)))),
                Ok(None) => Some((expired(), None)),
                // With this the client can resume, however many changes it was not sent.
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
        let was = change.old.as_ref().is_some_and(|old| self.selection.matches(old));
        let kind = match (was, !change.is_removal && self.selection.matches(&change.new)) {
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
            (false, false) => return None,
        };
        Some(event(kind, show(&self.request, &change.new)))
    }

    fn bookmark(&self, annotations: Value) -> String {
        let (api_version, kind) = (self.request.api_version(), &self.request.shelf.kind);
        let metadata = json!({"resourceVersion": self.version.to_string(), "annotations": annotations});
        event("BOOKMARK", json!({"apiVersion": api_version, "kind": kind.name, "metadata": metadata}))
    }
}

pub fn logs(shared: &Shared, request: &Request) -> Outcome<Response> {
    request.shelf.find(request.namespace(), request.name())?;
    let query = &request.query;
    let choice = LogParams {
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
    let logs = shared.logs.get().ok_or_else(|| Failure::unsupported("logs"))?;
    let lines = logs.read(request.namespace(), request.name(), &choice).map_err(Failure::bad_request)?;
    Ok(([(header::CONTENT_TYPE, "text/plain")], Body::from_stream(lines.map(Ok::<_, Infallible>))).into_response())
}
