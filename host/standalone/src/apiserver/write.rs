//! Creates, updates and patches. All go through the same steps, in the same order as on Kubernetes.

mod admission;

use anyhow::anyhow;
use http::StatusCode;
use serde_json::{Value, json};

use crate::apiserver::{
    body,
    collection::WriteGuard,
    deletion::{self, PERMANENT_NAMESPACES},
    error::{ApiError, ApiResult},
    json::{set, timestamp},
    kinds::NAMESPACES,
    managed_fields::{ManagedFields, without_times},
    owners, patch,
    prune::prune,
    request::Request,
    response::WriteResponse,
    store::Store,
    v1alpha1, validation,
};

/// The fields of `metadata` that a client cannot set.
const SERVER_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

pub fn create_permanent_namespaces(store: &Store) -> anyhow::Result<()> {
    let namespaces = store.core(NAMESPACES);
    let guard = namespaces.try_lock().ok_or(anyhow!("the store is in use"))?;
    for name in PERMANENT_NAMESPACES.into_iter().filter(|name| namespaces.get("", name).is_none()) {
        create_empty(store, &guard, &Request::internal(namespaces, "", name))
            .map_err(|error| anyhow!(error.message))?;
    }
    Ok(())
}

pub fn create_empty(store: &Store, guard: &WriteGuard, request: &Request) -> ApiResult<WriteResponse> {
    save(store, guard, request, None, json!({"metadata": {"name": request.name}}), None)
}

pub fn create(store: &Store, guard: &WriteGuard, request: &Request, content: &[u8]) -> ApiResult<WriteResponse> {
    let mut new = body::decode(request, content)?;
    if let Some(metadata) = new.get_mut("metadata")
        && metadata["name"].as_str().is_none_or(str::is_empty)
        && let Some(prefix) = metadata["generateName"].as_str()
    {
        let suffix = (0..5).filter_map(|_| fastrand::choice("bcdfghjklmnpqrstvwxz2456789".chars().collect::<Vec<_>>()));
        metadata["name"] = prefix.chars().take(58).chain(suffix).collect::<String>().into();
    }
    convert_and_save(store, guard, request, None, new)
}

pub fn replace(store: &Store, guard: &WriteGuard, request: &Request, content: &[u8]) -> ApiResult<WriteResponse> {
    let (kind, new) = (request.kind(), body::decode(request, content)?);
    let old = request.collection.find(request.namespace(), request.name())?.value();
    if kind.is_custom() && new["metadata"]["resourceVersion"].as_str().is_none_or(str::is_empty) {
        let cause = ("metadata.resourceVersion".into(), "must be specified for an update".into());
        return Err(ApiError::invalid(kind, request.name(), &[cause]));
    }
    convert_and_save(store, guard, request, Some(old), new)
}

pub fn patch(store: &Store, guard: &WriteGuard, request: &Request, content: &[u8]) -> ApiResult<WriteResponse> {
    let given = body::decode(request, content)?;
    let old = request.collection.find(request.namespace(), request.name()).map(|old| old.value());
    if request.content_type != body::APPLY {
        let old = old?;
        let new = patch::apply(request, v1alpha1::convert(request, old.clone()), given)?;
        return convert_and_save(store, guard, request, Some(old), new);
    }
    let old = if request.is_for_status() { Some(old?) } else { old.ok() };
    v1alpha1::write_as_v1(request, old, given, |old, given| apply(store, guard, request, old, given))
}

fn apply(
    store: &Store,
    guard: &WriteGuard,
    request: &Request,
    old: Option<Value>,
    mut given: Value,
) -> ApiResult<WriteResponse> {
    body::check_depth(&given)?;
    let violations = prune(request.kind(), &mut given)?;
    if let Some(path) = violations.unknown.first() {
        return Err(ApiError::bad_request(format!("{path}: field not declared in schema")));
    }
    let mut new = old.clone().unwrap_or(json!({}));
    let mut managed = ManagedFields::of(&new);
    managed.apply(request, &mut new, &given)?;
    save(store, guard, request, old, new, Some(managed))
}

/// `new` is in the version of the request.
fn convert_and_save(
    store: &Store,
    guard: &WriteGuard,
    request: &Request,
    old: Option<Value>,
    new: Value,
) -> ApiResult<WriteResponse> {
    v1alpha1::write_as_v1(request, old, new, |old, new| save(store, guard, request, old, new, None))
}

/// `managed` is given for a server-side apply, which has already updated the managed fields.
fn save(
    store: &Store,
    guard: &WriteGuard,
    request: &Request,
    old: Option<Value>,
    mut new: Value,
    managed: Option<ManagedFields>,
) -> ApiResult<WriteResponse> {
    let (kind, old) = (request.kind(), old.as_ref());
    body::check_depth(&new)?;
    let unknown = prune(kind, &mut new)?.unknown;
    let mut warnings: Vec<_> = unknown.iter().map(|path| format!("unknown field {path:?}")).collect();
    match request.query.field_validation.as_str() {
        "Strict" if !warnings.is_empty() => {
            return Err(ApiError::bad_request(format!("strict decoding error: {}", warnings.join(", "))));
        }
        "Ignore" => warnings.clear(),
        _ => {}
    }
    let name = check_identity(store, request, old, &mut new)?;
    isolate_status(request, old, &mut new);
    let is_apply = managed.is_some();
    let managed = managed.unwrap_or_else(|| ManagedFields::after_update(request, old, &new));

    admission::mutate(request, old, &mut new)?;
    validation::set_defaults(kind, old, &mut new);
    let mut causes = prune(kind, &mut new)?.invalid;
    causes.extend(validation::validate(kind, old, &new));
    if !causes.is_empty() {
        return Err(ApiError::invalid(kind, &name, &causes));
    }
    set_server_fields(request, old, &mut new);
    warnings.extend(admission::validate(request, old, &new)?);
    if old.is_none() && request.collection.get(request.namespace(), &name).is_some() {
        return Err(ApiError::exists(kind, &name));
    }
    managed.record(kind, &mut new);
    // An apply replaces whole lists and so drops their defaults. That counts as a change and updates the manager's
    // time, although admission then puts the defaults back.
    if let Some(old) = old.filter(|old| is_apply && without_times(old) == without_times(&new)) {
        new = old.clone();
    }

    let json = if request.query.dry_run.is_some() || old == Some(&new) {
        new.to_string()
    } else {
        let is_removable = deletion::is_removable(kind, &new);
        let metadata = &new["metadata"];
        let needs_gc = !metadata["deletionTimestamp"].is_null()
            || old.is_some_and(|old| metadata["ownerReferences"] != old["metadata"]["ownerReferences"])
            || kind.is_namespace();
        let stored = store.commit(guard, request.caller, new, is_removable)?;
        if needs_gc || (old.is_none() && owners::has_missing_owner(store, &stored)) {
            store.request_gc();
        }
        stored.json.to_string()
    };
    Ok(WriteResponse { json, is_new: old.is_none(), warnings })
}

/// Checks that the object is the one that the URL names, is not stale, and has a live namespace. Returns its name.
fn check_identity(store: &Store, request: &Request, old: Option<&Value>, new: &mut Value) -> ApiResult<String> {
    let (kind, metadata) = (request.kind(), &mut new["metadata"]);
    for (field, expected) in [("name", &request.name), ("namespace", &request.namespace)] {
        let Some(expected) = expected else { continue };
        if let Some(actual) = metadata[field].as_str().filter(|actual| !actual.is_empty() && actual != expected) {
            return Err(ApiError::bad_request(format!(
                "the object's {field} is {actual:?}, but the URL's is {expected:?}"
            )));
        }
        metadata[field] = expected.as_str().into();
    }
    if !kind.is_namespaced {
        set(metadata, "namespace", None);
    }
    let name = metadata["name"].as_str().unwrap_or_default().to_owned();
    let differs = |old: &Value, field| {
        metadata[field].as_str().is_some_and(|given| !given.is_empty() && old["metadata"][field] != given)
    };
    match old {
        Some(old) if differs(old, "uid") => Err(ApiError::conflict(kind, &name, "its uid is another now")),
        Some(old) if differs(old, "resourceVersion") => {
            Err(ApiError::conflict(kind, &name, "the object has been modified; read it again, and repeat the change"))
        }
        None if kind.is_namespaced => {
            let namespace = store.core(NAMESPACES).find("", request.namespace())?;
            if namespace.metadata.deletion_timestamp.is_some() {
                let message = format!("the namespace {} is being terminated", request.namespace());
                return Err(ApiError::new(StatusCode::FORBIDDEN, message));
            }
            Ok(name)
        }
        _ => Ok(name),
    }
}

/// A write to the status changes nothing else, and no other write changes the status.
fn isolate_status(request: &Request, old: Option<&Value>, new: &mut Value) {
    match old {
        Some(old) if request.is_for_status() => {
            let given = std::mem::replace(new, old.clone());
            set(new, "status", given.get("status"));
        }
        _ if request.kind().has_status => set(new, "status", old.and_then(|old| old.get("status"))),
        _ => {}
    }
}

fn set_server_fields(request: &Request, old: Option<&Value>, new: &mut Value) {
    let is_changed = old.is_none_or(|old| old["spec"] != new["spec"]);
    let metadata = &mut new["metadata"];
    for field in SERVER_FIELDS {
        set(metadata, field, old.and_then(|old| old["metadata"].get(field)));
    }
    if old.is_none() {
        metadata["uid"] = uuid::Uuid::new_v4().to_string().into();
        metadata["creationTimestamp"] = timestamp(0);
    }
    // Of the core kinds that are served, none counts generations.
    if is_changed && !request.kind().group.is_empty() {
        metadata["generation"] = (metadata["generation"].as_i64().unwrap_or(0) + 1).into();
    }
}
