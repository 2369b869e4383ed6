//! From an HTTP request to the code that answers it, and back.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, Method, StatusCode, header};
use tokio::task::spawn_blocking;

use crate::{
    Shared, body,
    catalog::PODS,
    deletion, discovery,
    failure::{Failure, Outcome},
    older, openapi, read,
    request::{Caller, Request},
    selector::Selection,
    store::Turn,
    write::{self, Written},
};

pub async fn answer(shared: Arc<Shared>, caller: Caller, request: http::Request<Body>) -> Response {
    route(&shared, caller, request).await.unwrap_or_else(IntoResponse::into_response)
}

async fn route(shared: &Arc<Shared>, caller: Caller, request: http::Request<Body>) -> Outcome<Response> {
    let (parts, content) = request.into_parts();
    let path = parts.uri.path().trim_matches('/');
    if parts.method == Method::GET {
        if let Some(document) = discovery::document(&shared.store, path) {
            return Ok(Json(document).into_response());
        }
        match path {
            "healthz" | "livez" | "readyz" => return Ok("ok".into_response()),
            "readyz/storage" => {
                let persistence = shared.store.persistence.clone();
                let checked = spawn_blocking(move || persistence.check()).await.map_err(Failure::internal)?;
                return checked.map(|()| "ok".into_response()).map_err(|error| Failure::internal(format!("{error:#}")));
            }
            // An empty message in protobuf. kubectl asks for it to check a `List`, and then checks nothing.
            "openapi/v2" => return Ok(Vec::<u8>::new().into_response()),
            _ => {}
        }
        if let Some(document) = path.strip_prefix("openapi/v3").and_then(|root| openapi::document(&shared.store, root))
        {
            return Ok(Json(document).into_response());
        }
    }

    let request = Request::read(&shared.store, caller, &parts)?;
    let kind = &request.shelf.kind;
    match (request.subresource.as_deref(), &parts.method) {
        (None, _) => {}
        (Some("status"), &Method::GET | &Method::PUT | &Method::PATCH) if kind.has_status => {}
        (Some("log"), &Method::GET) if kind.is_core(PODS) => return read::logs(shared, &request),
        (Some(other), _) => return Err(Failure::unsupported(format_args!("{}/{other}", kind.plural))),
    }
    if parts.method == Method::GET {
        return read::answer(request);
    }
    if caller == Caller::User && !kind.is_durable && parts.method != Method::DELETE {
        return Err(Failure::unsupported(format_args!("writing {}; it runs only Knative Services", kind.plural)));
    }

    let content = body::collect(content).await?;
    let is_placed = request.namespace.is_some() || !kind.is_namespaced;
    let operation = match (&parts.method, &request.name) {
        (&Method::POST, None) if is_placed => write::create,
        (&Method::PUT, Some(_)) => write::replace,
        (&Method::PATCH, Some(_)) => write::patch,
        (&Method::DELETE, Some(_)) => deletion::delete,
        (&Method::DELETE, None) if request.namespace.is_some() => {
            let selection = Selection::of(&request)?;
            let mut objects = request.shelf.snapshot().past;
            objects.retain(|object| selection.matches(object));
            let list = read::list(&request, &objects, 0);
            return in_turn(shared, request, move |shared, turn, request| {
                deletion::delete_all(shared, turn, request, &objects, &content).map(|()| list)
            })
            .await;
        }
        (method, _) => return Err(Failure::unsupported(format_args!("{method} /{path}"))),
    };
    let admission = shared.admission.get().filter(|_| caller == Caller::User).map(|all| all.for_request());
    let request = Request { admission, ..request };
    loop {
        let content = content.clone();
        let written = in_turn(shared, request.clone(), move |shared, turn, request| {
            older::written(request, operation(shared, turn, request, &content)?)
        });
        // Plugins are called between two tries, so that no other write of the kind waits for them.
        match (written.await, &request.admission) {
            (Err(_), Some(admission)) if admission.call_plugins().await => {}
            (written, _) => return written.map(IntoResponse::into_response),
        }
    }
}

/// Runs a write, where it may block if it goes to the disk. Once begun it is finished, even if the client leaves.
pub async fn in_turn<T: Send + 'static>(
    shared: &Arc<Shared>,
    request: Request,
    work: impl FnOnce(&Shared, &Turn, &Request) -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    let (shared, turn) = (shared.clone(), request.shelf.turn().await);
    if !request.shelf.kind.is_durable {
        return work(&shared, &turn, &request);
    }
    let write = move || {
        if request.caller == Caller::User && request.query.dry_run.is_none() {
            shared.store.persistence.finish_undo()?;
        }
        work(&shared, &turn, &request)
    };
    spawn_blocking(write).await.map_err(Failure::internal)?
}

pub fn json(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.code, Json(self.status())).into_response()
    }
}

impl IntoResponse for Written {
    fn into_response(self) -> Response {
        let mut response = json(self.json);
        *response.status_mut() = if self.is_new { StatusCode::CREATED } else { StatusCode::OK };
        // Clients limit the size of a response's head.
        for warning in self.warnings.iter().take(20) {
            let text: String = warning.chars().filter(|character| !character.is_control()).take(256).collect();
            if let Ok(value) = HeaderValue::from_bytes(format!("299 - {}", serde_json::json!(text)).as_bytes()) {
                response.headers_mut().append(header::WARNING, value);
            }
        }
        response
    }
}
