//! Cascading deletion, the end of namespaces, and each namespace's ServiceAccount.
//!
//! Each round works out what to do from the objects alone, so a deletion that a crash interrupted goes on at the next
//! start.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, OwnerReference};
use serde_json::json;

use crate::{
    Shared,
    catalog::{NAMESPACES, SERVICE_ACCOUNTS},
    deletion::{self, FOREGROUND, ORPHAN},
    failure::Outcome,
    request::Request,
    router::in_turn,
    store::{Object, Shelf, Store, Turn},
    write,
};

/// Between rounds, so that a burst of writes is served by a few.
const PAUSE: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_secs(2);

enum Chore {
    Delete {
        in_foreground: bool,
    },
    /// Drops the references to these owners.
    Disown(Vec<String>),
    Release(&'static str),
    RemoveNamespace,
}

pub async fn run(shared: &Arc<Shared>) -> Infallible {
    loop {
        match round(shared).await {
            Ok(()) => {
                tokio::time::sleep(PAUSE).await;
                shared.untidy.notified().await;
            }
            Err(failure) => {
                tracing::warn!("cannot finish deleting: {}", failure.message);
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn round(shared: &Arc<Shared>) -> Outcome<()> {
    let accounts = shared.store.core(SERVICE_ACCOUNTS);
    for namespace in shared.store.core(NAMESPACES).snapshot().past {
        if !is_leaving(&namespace) && accounts.get(namespace.name(), "default").is_none() {
            let created =
                in_turn(shared, Request::internal(accounts, namespace.name(), "default"), write::create_empty);
            // A user may have just created it, or deleted the namespace.
            created
                .await
                .map(drop)
                .or_else(|failure| if failure.code.is_client_error() { Ok(()) } else { Err(failure) })?;
        }
    }
    for (shelf, object, chore) in chores(&shared.store) {
        let request = Request::internal(&shelf, object.namespace(), object.name());
        in_turn(shared, request, move |shared, turn, request| perform(shared, turn, request, &object, chore)).await?;
        shared.untidy.notify_one();
    }
    Ok(())
}

/// A round looks at every object, so a new one starts a round only if it needs it.
pub fn has_lost_an_owner(store: &Store, object: &Object) -> bool {
    follow_owners(store, object, false).is_some()
}

fn is_leaving(object: &Object) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

fn waits_for(object: &Object, finalizer: &str) -> bool {
    is_leaving(object) && object.metadata.finalizers.iter().flatten().any(|held| held == finalizer)
}

fn owners(object: &Object) -> &[OwnerReference] {
    object.metadata.owner_references.as_deref().unwrap_or_default()
}

fn chores(store: &Store) -> Vec<(Arc<Shelf>, Arc<Object>, Chore)> {
    let on_shelf = |shelf: &Arc<Shelf>| std::iter::repeat(shelf.clone()).zip(shelf.snapshot().past);
    let all: Vec<_> = store.shelves.iter().flat_map(on_shelf).collect();
    let peopled: HashSet<_> = all.iter().map(|(_, object)| object.namespace()).collect();
    // Each owner's uid, and whether any of its dependents holds up its deletion.
    let mut blocked: HashMap<&str, bool> = HashMap::new();
    for owner in all.iter().flat_map(|(_, object)| owners(object)) {
        *blocked.entry(&owner.uid).or_default() |= owner.block_owner_deletion == Some(true);
    }

    let chore = |shelf: &Shelf, object: &Object| {
        let dependents = blocked.get(object.metadata.uid.as_deref()?);
        if waits_for(object, FOREGROUND) && dependents != Some(&true) {
            return Some(Chore::Release(FOREGROUND));
        }
        if waits_for(object, ORPHAN) && dependents.is_none() {
            return Some(Chore::Release(ORPHAN));
        }
        if shelf.kind.is_namespace() {
            let is_held = peopled.contains(object.name()) || object.metadata.finalizers.iter().flatten().count() > 0;
            return (is_leaving(object) && !is_held).then_some(Chore::RemoveNamespace);
        }
        if shelf.kind.is_namespaced
            && store.core(NAMESPACES).get("", object.namespace()).is_none_or(|namespace| is_leaving(&namespace))
        {
            return (!is_leaving(object)).then_some(Chore::Delete { in_foreground: false });
        }
        follow_owners(store, object, dependents.is_some())
    };
    all.iter().filter_map(|(shelf, object)| Some((shelf.clone(), object.clone(), chore(shelf, object)?))).collect()
}

fn follow_owners(store: &Store, object: &Object, has_dependents: bool) -> Option<Chore> {
    let (mut lost, mut is_kept, mut is_awaited) = (Vec::new(), false, false);
    for reference in owners(object) {
        let mut shelves = store.shelves.iter();
        let shelf =
            shelves.find(|shelf| shelf.kind.name == reference.kind && shelf.kind.is_served_as(&reference.api_version));
        let Some(shelf) = shelf else {
            is_kept = true;
            continue;
        };
        // Looked up afresh: an owner may be newer than the round's snapshot of its kind.
        let owner = shelf.get(if shelf.kind.is_namespaced { object.namespace() } else { "" }, &reference.name);
        match owner.filter(|owner| owner.metadata.uid.as_ref() == Some(&reference.uid)) {
            Some(owner) if waits_for(&owner, ORPHAN) => is_kept = true,
            Some(owner) if waits_for(&owner, FOREGROUND) => is_awaited = true,
            Some(_) => {
                is_kept = true;
                continue;
            }
            None => {}
        }
        lost.push(reference.uid.clone());
    }
    match is_kept {
        _ if lost.is_empty() => None,
        true => Some(Chore::Disown(lost)),
        false => (!is_leaving(object)).then_some(Chore::Delete { in_foreground: is_awaited && has_dependents }),
    }
}

fn perform(shared: &Shared, turn: &Turn, request: &Request, seen: &Arc<Object>, chore: Chore) -> Outcome<()> {
    // If it has changed since, the next round looks again.
    if !request.shelf.get(seen.namespace(), seen.name()).is_some_and(|now| Arc::ptr_eq(&now, seen)) {
        return Ok(());
    }
    let mut object = seen.value();
    let (field, rest) = match chore {
        Chore::Delete { in_foreground } => {
            let propagation_policy = in_foreground.then(|| "Foreground".into());
            let options = DeleteOptions { propagation_policy, ..DeleteOptions::default() };
            return deletion::delete_with(shared, turn, request, options).map(drop);
        }
        Chore::RemoveNamespace => return shared.store.commit(turn, request.caller, object, true).map(drop),
        Chore::Disown(lost) => {
            ("ownerReferences", json!(Vec::from_iter(owners(seen).iter().filter(|owner| !lost.contains(&owner.uid)))))
        }
        Chore::Release(done) => (
            "finalizers",
            json!(Vec::from_iter(seen.metadata.finalizers.iter().flatten().filter(|held| *held != done))),
        ),
    };
    write::set(&mut object["metadata"], field, Some(&rest).filter(|rest| **rest != json!([])));
    let is_spent = deletion::is_spent(&request.shelf.kind, &object);
    shared.store.commit(turn, request.caller, object, is_spent).map(drop)
}
