//! Fields that say the same thing in different ways, so that an object may have only one of them.

use serde_json::{Value, json};

use super::{
    fields::{Fields, object_at},
    hints::{Hints, UNCONVERTED},
    kind::{API_VERSION, Kind},
    pointers,
    service::{MANUAL, PINNED, RELEASE, RUN_LATEST},
    template::{CONCURRENCY, CONCURRENCY_MODEL, REVISION_TEMPLATE, TEMPLATE},
};
use crate::keys;

/// Each alternative is a group of fields.
type Alternatives = &'static [&'static [&'static str]];

const FORMS: Alternatives = &[&[RUN_LATEST], &[PINNED], &[RELEASE], &[MANUAL], &[TEMPLATE, "traffic", "build"]];
const TEMPLATES: Alternatives = &[&[REVISION_TEMPLATE], &[TEMPLATE]];
const CONTAINERS: Alternatives = &[&["container"], &["containers"]];
const BUILDS: Alternatives = &[&["buildName"], &["buildRef"]];
const LIMITS: Alternatives = &[&[CONCURRENCY_MODEL], &[CONCURRENCY]];
const PROBES: Alternatives = &[&["tcpSocket"], &["httpGet", "exec", "grpc"]];

pub struct Conflict {
    pub parent: String,
    /// The fields that are present, grouped by alternative.
    pub groups: Vec<Vec<&'static str>>,
}

impl Conflict {
    fn find(object: &Value, parent: &str, groups: Alternatives) -> Option<Self> {
        let fields = object.pointer(parent)?;
        let present = |group: &&[&'static str]| group.iter().copied().filter(|name| !fields[name].is_null()).collect();
        let groups: Vec<Vec<_>> = groups.iter().map(present).filter(|group: &Vec<_>| !group.is_empty()).collect();
        (groups.len() > 1).then(|| Self { parent: parent.into(), groups })
    }
}

/// The outermost come first.
pub fn find_all(kind: Kind, object: &Value) -> Vec<Conflict> {
    let mut candidates = Vec::from_iter((kind == Kind::Service).then(|| ("/spec".to_owned(), FORMS)));
    candidates.extend(pointers::configurations(kind, object).into_iter().map(|parent| (parent, TEMPLATES)));
    for parent in pointers::revisions(kind, object) {
        candidates.extend([(parent.clone(), CONTAINERS), (parent, BUILDS)]);
    }
    candidates.iter().filter_map(|(parent, groups)| Conflict::find(object, parent, groups)).collect()
}

/// Server-side apply converts the union of a manifest and the object, before it removes what the manifest no longer
/// has. Both conflicting fields go into a hint, so that the field being removed cannot come back through v1.
pub fn move_to_hint(kind: Kind, object: &mut Value, hints: &mut Hints) {
    let mut moved = Fields::new();
    for Conflict { parent, groups } in find_all(kind, object) {
        if let Some(Value::Object(fields)) = object.pointer_mut(&parent) {
            moved.extend(
                groups.concat().iter().filter_map(|name| Some((format!("{parent}/{name}"), fields.remove(*name)?))),
            );
        }
    }
    if !moved.is_empty() {
        hints.set(UNCONVERTED, json!(moved));
    }
}

pub fn restore(object: &mut Value, hints: &Hints) {
    let moved: Fields = hints.get(UNCONVERTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    for (pointer, value) in moved {
        if let Some((parent, name)) = pointer.rsplit_once('/').filter(|_| is_in_spec(&pointer))
            && let Some(fields) = object_at(object, parent)
        {
            fields.insert(name.into(), value);
        }
    }
}

fn is_in_spec(pointer: &str) -> bool {
    pointer.starts_with("/spec/") && pointer.matches('/').count() <= 6
}

/// Applying a manifest merges it into the object as that is shown, which may be in another form, or with a default.
/// This removes each existing field that conflicts with one that the manifest sets.
pub fn drop_superseded(kind: Kind, object: &mut Value, old: &Value) {
    let (manifests, mut all) = (Manifest::all(object), find_all(kind, object));
    for parent in pointers::revisions(kind, object) {
        all.extend(Conflict::find(object, &parent, LIMITS));
        all.extend(Conflict::find(object, &format!("{parent}/container/readinessProbe"), PROBES));
    }
    for Conflict { parent, groups } in all {
        let field_pointers = |group: &[&str]| Vec::from_iter(group.iter().map(|name| format!("{parent}/{name}")));
        let is_unchanged =
            |group: &&Vec<&str>| field_pointers(group).iter().all(|at| object.pointer(at) == old.pointer(at));
        let (unchanged, changed): (Vec<_>, Vec<_>) = groups.iter().partition(is_unchanged);
        let has_field =
            |manifest: &Manifest, group: &&Vec<&str>| field_pointers(group).iter().any(|at| manifest.has_field(at));
        let is_superseded = manifests.iter().any(|manifest| {
            changed.iter().any(|group| has_field(manifest, group))
                && !unchanged.iter().any(|group| has_field(manifest, group))
        });
        if is_superseded && let Some(Value::Object(fields)) = object.pointer_mut(&parent) {
            fields.retain(|name, _| !unchanged.iter().any(|group| group.contains(&name.as_str())));
        }
    }
}

/// What an object records about a v1alpha1 manifest that was applied to it.
enum Manifest {
    ClientSide(Value),
    ServerSide(Value),
}

impl Manifest {
    fn all(object: &Value) -> Vec<Self> {
        let metadata = &object["metadata"];
        let last = metadata["annotations"][keys::LAST_APPLIED].as_str();
        let last = last.and_then(|json| serde_json::from_str::<Value>(json).ok());
        let last = last.filter(|manifest| manifest["apiVersion"] == API_VERSION).map(Self::ClientSide);
        let managers = metadata["managedFields"].as_array().into_iter().flatten();
        let appliers = managers.filter(|entry| entry["operation"] == "Apply" && entry["apiVersion"] == API_VERSION);
        appliers.map(|entry| Self::ServerSide(entry["fieldsV1"].clone())).chain(last).collect()
    }

    fn has_field(&self, pointer: &str) -> bool {
        match self {
            Self::ClientSide(manifest) => manifest.pointer(pointer).is_some(),
            Self::ServerSide(fields) => fields.pointer(&pointer.replace('/', "/f:")).is_some(),
        }
    }
}
