//! Routes each HTTP request to its handler.

use std::sync::{Arc, OnceLock};

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use ebb_controller::Reviewer;
use http::Method;
use tokio::task::spawn_blocking;

use crate::{
    apiserver::{
        body, deletion, discovery,
        error::{ApiError, ApiResult},
        kinds::PODS,
        openapi::OpenApi,
        read,
        request::Request,
        selector::ObjectSelector,
        store::{Caller, Store},
        v1alpha1, write,
        write_lock::with_write_lock,
    },
    logs::LogStore,
};

pub struct Router {
    pub store: Arc<Store>,
    pub openapi: OpenApi,
    pub logs: Arc<LogStore>,
    /// Set once the controller has started. Until then, writes that need admission are refused.
    pub reviewer: OnceLock<Reviewer>,
}

impl Router {
    pub async fn handle(&self, caller: Caller, request: http::Request<Body>) -> Response {
        route(self, caller, request).await.unwrap_or_else(IntoResponse::into_response)
    }
}

async fn route(router: &Router, caller: Caller, request: http::Request<Body>) -> ApiResult<Response> {
    let store = &router.store;
    let (parts, content) = request.into_parts();
    let path = parts.uri.path().trim_matches('/');
    if parts.method == Method::GET {
        if let Some(document) = discovery::document(store, path) {
            return Ok(Json(document).into_response());
        }
        match path {
            "healthz" | "livez" | "readyz" => return Ok("ok".into_response()),
            "readyz/storage" => {
                let persistence = store.persistence.clone();
                let checked = spawn_blocking(move || persistence.check()).await.map_err(ApiError::internal)?;
                return checked
                    .map(|()| "ok".into_response())
                    .map_err(|error| ApiError::internal(format!("{error:#}")));
            }
            // An empty protobuf message. kubectl needs this document to validate a `List`, and accepts an empty one.
            "openapi/v2" => return Ok(Vec::<u8>::new().into_response()),
            _ => {}
        }
        if let Some(response) = router.openapi.get(store, path).await {
            return response;
        }
    }

    let request = Request::parse(store, caller, &parts)?;
    let kind = request.kind();
    match (request.subresource.as_deref(), &parts.method) {
        (None, _) => {}
        (Some("status"), &Method::GET | &Method::PUT | &Method::PATCH) if kind.has_status => {}
        (Some("log"), &Method::GET) if kind.is_core(PODS) => return read::logs(&router.logs, &request),
        (Some(other), _) => return Err(ApiError::unsupported(format_args!("{}/{other}", kind.plural))),
    }
    if parts.method == Method::GET {
        return read::get(request);
    }
    if caller == Caller::User && !kind.is_persistent && parts.method != Method::DELETE {
        return Err(ApiError::unsupported(format_args!("writing {}; it runs only Knative Services", kind.plural)));
    }

    let content = body::collect(content).await?;
    let has_scope = request.namespace.is_some() || !kind.is_namespaced;
    let operation = match (&parts.method, &request.name) {
        (&Method::POST, None) if has_scope => write::create,
        (&Method::PUT, Some(_)) => write::replace,
        (&Method::PATCH, Some(_)) => write::patch,
        (&Method::DELETE, Some(_)) => deletion::delete,
        (&Method::DELETE, None) if request.namespace.is_some() => {
            let selector = ObjectSelector::of(&request)?;
            let mut objects = request.collection.list();
            objects.retain(|object| selector.matches(object));
            let list = read::list(&request, &objects, 0);
            return with_write_lock(store, request, move |store, guard, request| {
                deletion::delete_all(store, guard, request, &objects, &content).map(|()| list)
            })
            .await;
        }
        (method, _) => return Err(ApiError::unsupported(format_args!("{method} /{path}"))),
    };
    let reviewer = router.reviewer.get().filter(|_| caller == Caller::User).map(|base| Arc::new(base.for_request()));
    let request = Request { reviewer, ..request };
    loop {
        let content = content.clone();
        let written = with_write_lock(store, request.clone(), move |store, guard, request| {
            v1alpha1::convert_written(request, operation(store, guard, request, &content)?)
        });
        // Admission refuses a write for which it lacks a plugin's answer. The plugins are called here, outside the
        // write lock, so that no other write waits for them, and then the write is tried again.
        match (written.await, &request.reviewer) {
            (Err(_), Some(reviewer)) if reviewer.call_plugins().await => {}
            (written, _) => return written.map(IntoResponse::into_response),
        }
    }
}
