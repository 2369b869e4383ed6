//! Creates, updates and patches. All go through the same steps, in the order that Kubernetes has.

mod admission;

use anyhow::anyhow;
use ebb_api::SYSTEM_NAMESPACE;
use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    Shared, body,
    catalog::NAMESPACES,
    deletion,
    failure::{Failure, Outcome},
    older,
    ownership::{Owners, without_times},
    patch,
    request::Request,
    rules, shape,
    store::Turn,
};

/// These exist from the start, and cannot be deleted.
pub const LASTING_NAMESPACES: [&str; 2] = ["default", SYSTEM_NAMESPACE];

/// The fields of `metadata` that a client cannot set.
const STAMPS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

pub struct Written {
    pub json: String,
    pub is_new: bool,
    pub warnings: Vec<String>,
}

impl From<String> for Written {
    fn from(json: String) -> Self {
        Self { json, is_new: false, warnings: Vec::new() }
    }
}

impl Shared {
    pub(crate) fn create_lasting_namespaces(&self) -> anyhow::Result<()> {
        let shelf = self.store.core(NAMESPACES);
        let turn = shelf.turn_now().ok_or(anyhow!("the store is in use"))?;
        for name in LASTING_NAMESPACES.into_iter().filter(|name| shelf.get("", name).is_none()) {
            create_empty(self, &turn, &Request::internal(shelf, "", name))
                .map_err(|failure| anyhow!(failure.message))?;
        }
        Ok(())
    }
}

pub fn create_empty(shared: &Shared, turn: &Turn, request: &Request) -> Outcome<Written> {
    save(shared, turn, request, None, json!({"metadata": {"name": request.name}}), None)
}

pub fn create(shared: &Shared, turn: &Turn, request: &Request, content: &[u8]) -> Outcome<Written> {
    let mut new = body::decode(request, content)?;
    if let Some(metadata) = new.get_mut("metadata")
        && metadata["name"].as_str().is_none_or(str::is_empty)
        && let Some(prefix) = metadata["generateName"].as_str()
    {
        let suffix = (0..5).filter_map(|_| fastrand::choice("bcdfghjklmnpqrstvwxz2456789".chars().collect::<Vec<_>>()));
        metadata["name"] = prefix.chars().take(58).chain(suffix).collect::<String>().into();
    }
    save_given(shared, turn, request, None, new)
}

pub fn replace(shared: &Shared, turn: &Turn, request: &Request, content: &[u8]) -> Outcome<Written> {
    let (kind, new) = (&request.shelf.kind, body::decode(request, content)?);
    let old = request.shelf.find(request.namespace(), request.name())?.value();
    if kind.is_custom() && new["metadata"]["resourceVersion"].as_str().is_none_or(str::is_empty) {
        let cause = ("metadata.resourceVersion".into(), "must be specified for an update".into());
        return Err(Failure::invalid(kind, request.name(), &[cause]));
    }
    save_given(shared, turn, request, Some(old), new)
}

pub fn patch(shared: &Shared, turn: &Turn, request: &Request, content: &[u8]) -> Outcome<Written> {
    let given = body::decode(request, content)?;
    let old = request.shelf.find(request.namespace(), request.name()).map(|old| old.value());
    if request.content_type != body::APPLY {
        let old = old?;
        let new = patch::apply(request, older::value(request, old.clone()), given)?;
        return save_given(shared, turn, request, Some(old), new);
    }
    let old = if request.is_for_status() { Some(old?) } else { old.ok() };
    older::translate(request, old, given, |old, given| apply(shared, turn, request, old, given))
}

fn apply(shared: &Shared, turn: &Turn, request: &Request, old: Option<Value>, mut given: Value) -> Outcome<Written> {
    body::check_depth(&given)?;
    let misfits = shape::fit(&request.shelf.kind, &mut given)?;
    if let Some(path) = misfits.unknown.first() {
        return Err(Failure::bad_request(format!("{path}: field not declared in schema")));
    }
    let mut new = old.clone().unwrap_or(json!({}));
    let mut owners = Owners::of(&new);
    owners.apply(request, &mut new, &given)?;
    save(shared, turn, request, old, new, Some(owners))
}

/// `new` is in the version of the request.
fn save_given(shared: &Shared, turn: &Turn, request: &Request, old: Option<Value>, new: Value) -> Outcome<Written> {
    older::translate(request, old, new, |old, new| save(shared, turn, request, old, new, None))
}

/// `owners` is given after a server-side apply, which has worked them out.
fn save(
    shared: &Shared,
    turn: &Turn,
    request: &Request,
    old: Option<Value>,
    mut new: Value,
    owners: Option<Owners>,
) -> Outcome<Written> {
    let (kind, old) = (&request.shelf.kind, old.as_ref());
    body::check_depth(&new)?;
    let unknown = shape::fit(kind, &mut new)?.unknown;
    let mut warnings: Vec<_> = unknown.iter().map(|path| format!("unknown field {path:?}")).collect();
    match request.query.field_validation.as_str() {
        "Strict" if !warnings.is_empty() => {
            return Err(Failure::bad_request(format!("strict decoding error: {}", warnings.join(", "))));
        }
        "Ignore" => warnings.clear(),
        _ => {}
    }
    let name = place(shared, request, old, &mut new)?;
    keep_others_part(request, old, &mut new);
    let is_apply = owners.is_some();
    let owners = owners.unwrap_or_else(|| Owners::after_update(request, old, &new));

    admission::mutate(request, old, &mut new)?;
    rules::fill(kind, old, &mut new);
    let mut causes = shape::fit(kind, &mut new)?.wrong;
    causes.extend(rules::check(kind, old, &new));
    if !causes.is_empty() {
        return Err(Failure::invalid(kind, &name, &causes));
    }
    stamp(request, old, &mut new);
    warnings.extend(admission::validate(request, old, &new)?);
    if old.is_none() && request.shelf.get(request.namespace(), &name).is_some() {
        return Err(Failure::exists(kind, &name));
    }
    owners.record(kind, &mut new);
    // An apply takes the defaults out of the lists that it names, which looks like a change until they are back.
    if let Some(old) = old.filter(|old| is_apply && without_times(old) == without_times(&new)) {
        new = old.clone();
    }

    let json = if request.query.dry_run.is_some() || old == Some(&new) {
        new.to_string()
    } else {
        let is_spent = deletion::is_spent(kind, &new);
        let metadata = &new["metadata"];
        let is_untidy = !metadata["deletionTimestamp"].is_null()
            || old.is_some_and(|old| metadata["ownerReferences"] != old["metadata"]["ownerReferences"])
            || kind.is_namespace();
        let stored = shared.store.commit(turn, request.caller, new, is_spent)?;
        if is_untidy || (old.is_none() && crate::janitor::has_lost_an_owner(&shared.store, &stored)) {
            shared.untidy.notify_one();
        }
        stored.json.to_string()
    };
    Ok(Written { json, is_new: old.is_none(), warnings })
}

/// Checks that the object is the one that the path names, and can be written there. Returns its name.
fn place(shared: &Shared, request: &Request, old: Option<&Value>, new: &mut Value) -> Outcome<String> {
    let (kind, metadata) = (&request.shelf.kind, &mut new["metadata"]);
    for (field, ours) in [("name", &request.name), ("namespace", &request.namespace)] {
        let Some(ours) = ours else { continue };
        if let Some(theirs) = metadata[field].as_str().filter(|theirs| !theirs.is_empty() && theirs != ours) {
            return Err(Failure::bad_request(format!("the object's {field} is {theirs:?}, but the URL's is {ours:?}")));
        }
        metadata[field] = ours.as_str().into();
    }
    if !kind.is_namespaced {
        set(metadata, "namespace", None);
    }
    let name = metadata["name"].as_str().unwrap_or_default().to_owned();
    let differs = |old: &Value, field| {
        metadata[field].as_str().is_some_and(|given| !given.is_empty() && old["metadata"][field] != given)
    };
    match old {
        Some(old) if differs(old, "uid") => Err(Failure::conflict(kind, &name, "its uid is another now")),
        Some(old) if differs(old, "resourceVersion") => {
            Err(Failure::conflict(kind, &name, "the object has been modified; read it again, and repeat the change"))
        }
        None if kind.is_namespaced => {
            let namespace = shared.store.core(NAMESPACES).find("", request.namespace())?;
            if namespace.metadata.deletion_timestamp.is_some() {
                let message = format!("the namespace {} is being terminated", request.namespace());
                return Err(Failure::new(StatusCode::FORBIDDEN, message));
            }
            Ok(name)
        }
        _ => Ok(name),
    }
}

/// A write to the status changes nothing else, and no other write changes the status.
fn keep_others_part(request: &Request, old: Option<&Value>, new: &mut Value) {
    match old {
        Some(old) if request.is_for_status() => {
            let given = std::mem::replace(new, old.clone());
            set(new, "status", given.get("status"));
        }
        _ if request.shelf.kind.has_status => set(new, "status", old.and_then(|old| old.get("status"))),
        _ => {}
    }
}

fn stamp(request: &Request, old: Option<&Value>, new: &mut Value) {
    let is_changed = old.is_none_or(|old| old["spec"] != new["spec"]);
    let metadata = &mut new["metadata"];
    for field in STAMPS {
        set(metadata, field, old.and_then(|old| old["metadata"].get(field)));
    }
    if old.is_none() {
        metadata["uid"] = uuid::Uuid::new_v4().to_string().into();
        metadata["creationTimestamp"] = timestamp(0);
    }
    // Of the core kinds that are served, none counts generations.
    if is_changed && !request.shelf.kind.group.is_empty() {
        metadata["generation"] = (metadata["generation"].as_i64().unwrap_or(0) + 1).into();
    }
}

/// The time so many seconds from now, as Kubernetes writes it.
pub fn timestamp(seconds: i64) -> Value {
    let time = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second().saturating_add(seconds));
    format!("{:.0}", time.unwrap_or(jiff::Timestamp::MAX)).into()
}

/// Sets or removes a field.
pub fn set(object: &mut Value, field: &str, value: Option<&Value>) {
    match (object.as_object_mut(), value) {
        (Some(fields), Some(value)) => drop(fields.insert(field.into(), value.clone())),
        (Some(fields), None) => drop(fields.remove(field)),
        (None, _) => {}
    }
}
