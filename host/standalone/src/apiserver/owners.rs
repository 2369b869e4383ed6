//! What the state of an object's owners means for the object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::apiserver::{
    deletion::{FOREGROUND, ORPHAN},
    object::Object,
    store::Store,
};

pub enum Cascade {
    Delete {
        in_foreground: bool,
    },
    /// Removes the references to the owners with these uids.
    RemoveReferences(Vec<String>),
}

pub fn references(object: &Object) -> &[OwnerReference] {
    object.metadata.owner_references.as_deref().unwrap_or_default()
}

/// Whether the object is being deleted and still has this finalizer.
pub fn waits_for(object: &Object, finalizer: &str) -> bool {
    object.is_terminating() && object.metadata.finalizers.iter().flatten().any(|held| held == finalizer)
}

/// A garbage collection looks at every object, so creating an object starts one only if this is true.
pub fn has_missing_owner(store: &Store, object: &Object) -> bool {
    cascade(store, object, false).is_some()
}

/// `None` if the object stays as it is.
pub fn cascade(store: &Store, object: &Object, has_dependents: bool) -> Option<Cascade> {
    let (mut gone, mut is_kept, mut is_awaited) = (Vec::new(), false, false);
    for reference in references(object) {
        let mut collections = store.collections.iter();
        let collection = collections.find(|collection| {
            collection.kind.name == reference.kind && collection.kind.is_served_as(&reference.api_version)
        });
        let Some(collection) = collection else {
            is_kept = true;
            continue;
        };
        // Read from the store, because the owner may be newer than the garbage collector's list of objects.
        let owner =
            collection.get(if collection.kind.is_namespaced { object.namespace() } else { "" }, &reference.name);
        match owner.filter(|owner| owner.metadata.uid.as_ref() == Some(&reference.uid)) {
            Some(owner) if waits_for(&owner, ORPHAN) => is_kept = true,
            Some(owner) if waits_for(&owner, FOREGROUND) => is_awaited = true,
            Some(_) => {
                is_kept = true;
                continue;
            }
            None => {}
        }
        gone.push(reference.uid.clone());
    }
    match is_kept {
        _ if gone.is_empty() => None,
        true => Some(Cascade::RemoveReferences(gone)),
        false => (!object.is_terminating()).then_some(Cascade::Delete { in_foreground: is_awaited && has_dependents }),
    }
}
