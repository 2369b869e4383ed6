//! Fields that say the same thing in different ways, so that an object may have only one of them.

use serde_json::{Value, json};

use super::{
    API_VERSION, Fields, Kind,
    hints::{Hints, UNCONVERTED},
    object_at, places,
    service::{MANUAL, PINNED, RELEASE, RUN_LATEST},
    template::{CONCURRENCY, MODEL, NEW, OLD},
};
use crate::keys;

/// Each way is a group of fields.
type Ways = &'static [&'static [&'static str]];

const FORMS: Ways = &[&[RUN_LATEST], &[PINNED], &[RELEASE], &[MANUAL], &[NEW, "traffic", "build"]];
const TEMPLATES: Ways = &[&[OLD], &[NEW]];
const CONTAINERS: Ways = &[&["container"], &["containers"]];
const BUILDS: Ways = &[&["buildName"], &["buildRef"]];
const LIMITS: Ways = &[&[MODEL], &[CONCURRENCY]];
const PROBES: Ways = &[&["tcpSocket"], &["httpGet", "exec", "grpc"]];

pub struct Clash {
    pub place: String,
    /// The fields that are there, by way.
    pub ways: Vec<Vec<&'static str>>,
}

impl Clash {
    fn find(object: &Value, place: &str, ways: Ways) -> Option<Self> {
        let fields = object.pointer(place)?;
        let present = |way: &&[&'static str]| way.iter().copied().filter(|name| !fields[name].is_null()).collect();
        let ways: Vec<Vec<_>> = ways.iter().map(present).filter(|way: &Vec<_>| !way.is_empty()).collect();
        (ways.len() > 1).then(|| Self { place: place.into(), ways })
    }
}

/// The outermost come first.
pub fn clashes(kind: Kind, object: &Value) -> Vec<Clash> {
    let mut candidates = Vec::from_iter((kind == Kind::Service).then(|| ("/spec".to_owned(), FORMS)));
    candidates.extend(places::configurations(kind, object).into_iter().map(|place| (place, TEMPLATES)));
    for place in places::revisions(kind, object) {
        candidates.extend([(place.clone(), CONTAINERS), (place, BUILDS)]);
    }
    candidates.iter().filter_map(|(place, ways)| Clash::find(object, place, ways)).collect()
}

/// Server-side apply converts the union of a manifest and the object, before it removes what the manifest no longer
/// has. If v1 holds neither of two rivals, the one that is on its way out cannot come back.
pub fn set_aside(kind: Kind, object: &mut Value, hints: &mut Hints) {
    let mut aside = Fields::new();
    for Clash { place, ways } in clashes(kind, object) {
        if let Some(Value::Object(fields)) = object.pointer_mut(&place) {
            aside.extend(
                ways.concat().iter().filter_map(|name| Some((format!("{place}/{name}"), fields.remove(*name)?))),
            );
        }
    }
    if !aside.is_empty() {
        hints.set(UNCONVERTED, json!(aside));
    }
}

pub fn restore(object: &mut Value, hints: &Hints) {
    let aside: Fields = hints.get(UNCONVERTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    for (pointer, value) in aside {
        if let Some((place, name)) = pointer.rsplit_once('/').filter(|_| is_in_spec(&pointer))
            && let Some(fields) = object_at(object, place)
        {
            fields.insert(name.into(), value);
        }
    }
}

fn is_in_spec(pointer: &str) -> bool {
    pointer.starts_with("/spec/") && pointer.matches('/').count() <= 6
}

/// Applying a manifest merges it into the object as that is shown, which may be in another form, or with a default.
/// What was there gives way to the rival that the manifest brings.
pub fn drop_superseded(kind: Kind, object: &mut Value, old: &Value) {
    let (manifests, mut all) = (Manifest::all(object), clashes(kind, object));
    for place in places::revisions(kind, object) {
        all.extend(Clash::find(object, &place, LIMITS));
        all.extend(Clash::find(object, &format!("{place}/container/readinessProbe"), PROBES));
    }
    for Clash { place, ways } in all {
        let pointers = |way: &[&str]| Vec::from_iter(way.iter().map(|name| format!("{place}/{name}")));
        let is_unchanged = |way: &&Vec<&str>| pointers(way).iter().all(|at| object.pointer(at) == old.pointer(at));
        let (unchanged, brought): (Vec<_>, Vec<_>) = ways.iter().partition(is_unchanged);
        let names = |manifest: &Manifest, way: &&Vec<&str>| pointers(way).iter().any(|at| manifest.names(at));
        let is_superseded = manifests.iter().any(|manifest| {
            brought.iter().any(|way| names(manifest, way)) && !unchanged.iter().any(|way| names(manifest, way))
        });
        if is_superseded && let Some(Value::Object(fields)) = object.pointer_mut(&place) {
            fields.retain(|name, _| !unchanged.iter().any(|way| way.contains(&name.as_str())));
        }
    }
}

/// What an object records of a manifest of this version.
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

    fn names(&self, pointer: &str) -> bool {
        match self {
            Self::ClientSide(manifest) => manifest.pointer(pointer).is_some(),
            Self::ServerSide(fields) => fields.pointer(&pointer.replace('/', "/f:")).is_some(),
        }
    }
}
