//! The garbage collector: cascading deletion and the deletion of namespaces. It also gives each namespace its
//! ServiceAccount.
//!
//! Each pass works out what to do from the objects alone, so a deletion that a crash interrupted continues at the next
//! start.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ebb_net::Backoff;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::json;

use crate::apiserver::{
    collection::{Collection, WriteGuard},
    deletion::{self, FOREGROUND, ORPHAN},
    error::ApiResult,
    json::set,
    kinds::{NAMESPACES, SERVICE_ACCOUNTS},
    object::Object,
    owners::{self, Cascade, waits_for},
    request::Request,
    store::Store,
    write,
    write_lock::with_write_lock,
};

/// The shortest time between passes, so that a burst of writes causes only a few.
const MIN_PASS_INTERVAL: Duration = Duration::from_millis(10);
const FAILED_PASS_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));

enum Action {
    Cascade(Cascade),
    RemoveFinalizer(&'static str),
    RemoveNamespace,
}

pub async fn run(store: Arc<Store>) {
    let mut backoff = FAILED_PASS_BACKOFF;
    loop {
        match collect(&store).await {
            Ok(()) => {
                backoff.reset();
                tokio::time::sleep(MIN_PASS_INTERVAL).await;
                store.gc_requested().await;
            }
            Err(error) => {
                tracing::warn!("cannot finish deleting: {}", error.message);
                backoff.wait().await;
            }
        }
    }
}

async fn collect(store: &Arc<Store>) -> ApiResult<()> {
    let accounts = store.core(SERVICE_ACCOUNTS);
    for namespace in store.core(NAMESPACES).list() {
        if !namespace.is_terminating() && accounts.get(namespace.name(), "default").is_none() {
            let created =
                with_write_lock(store, Request::internal(accounts, namespace.name(), "default"), write::create_empty);
            // A user may have just created it, or deleted the namespace.
            created.await.map(drop).or_else(|error| if error.code.is_client_error() { Ok(()) } else { Err(error) })?;
        }
    }
    for (collection, object, action) in plan(store) {
        let request = Request::internal(&collection, object.namespace(), object.name());
        with_write_lock(store, request, move |store, guard, request| perform(store, guard, request, &object, action))
            .await?;
        store.request_gc();
    }
    Ok(())
}

fn plan(store: &Store) -> Vec<(Arc<Collection>, Arc<Object>, Action)> {
    let objects_of = |collection: &Arc<Collection>| std::iter::repeat(collection.clone()).zip(collection.list());
    let all: Vec<_> = store.collections.iter().flat_map(objects_of).collect();
    let used_namespaces: HashSet<_> = all.iter().map(|(_, object)| object.namespace()).collect();
    // Each owner's uid, and whether any of its dependents blocks its deletion.
    let mut blocked: HashMap<&str, bool> = HashMap::new();
    for owner in all.iter().flat_map(|(_, object)| owners::references(object)) {
        *blocked.entry(&owner.uid).or_default() |= owner.block_owner_deletion == Some(true);
    }

    let action = |collection: &Collection, object: &Object| {
        let dependents = blocked.get(object.metadata.uid.as_deref()?);
        if waits_for(object, FOREGROUND) && dependents != Some(&true) {
            return Some(Action::RemoveFinalizer(FOREGROUND));
        }
        if waits_for(object, ORPHAN) && dependents.is_none() {
            return Some(Action::RemoveFinalizer(ORPHAN));
        }
        if collection.kind.is_namespace() {
            let is_blocked =
                used_namespaces.contains(object.name()) || object.metadata.finalizers.iter().flatten().count() > 0;
            return (object.is_terminating() && !is_blocked).then_some(Action::RemoveNamespace);
        }
        if collection.kind.is_namespaced
            && store.core(NAMESPACES).get("", object.namespace()).is_none_or(|namespace| namespace.is_terminating())
        {
            return (!object.is_terminating()).then_some(Action::Cascade(Cascade::Delete { in_foreground: false }));
        }
        owners::cascade(store, object, dependents.is_some()).map(Action::Cascade)
    };
    all.iter()
        .filter_map(|(collection, object)| Some((collection.clone(), object.clone(), action(collection, object)?)))
        .collect()
}

fn perform(store: &Store, guard: &WriteGuard, request: &Request, seen: &Arc<Object>, action: Action) -> ApiResult<()> {
    // If the object has changed since the plan was made, the next pass looks at it again.
    if !request.collection.get(seen.namespace(), seen.name()).is_some_and(|now| Arc::ptr_eq(&now, seen)) {
        return Ok(());
    }
    let mut object = seen.value();
    let (field, remaining) = match action {
        Action::Cascade(Cascade::Delete { in_foreground }) => {
            let propagation_policy = in_foreground.then(|| "Foreground".into());
            let options = DeleteOptions { propagation_policy, ..DeleteOptions::default() };
            return deletion::delete_with(store, guard, request, options).map(drop);
        }
        Action::RemoveNamespace => return store.commit(guard, request.caller, object, true).map(drop),
        Action::Cascade(Cascade::RemoveReferences(gone)) => (
            "ownerReferences",
            json!(Vec::from_iter(owners::references(seen).iter().filter(|owner| !gone.contains(&owner.uid)))),
        ),
        Action::RemoveFinalizer(finalizer) => (
            "finalizers",
            json!(Vec::from_iter(seen.metadata.finalizers.iter().flatten().filter(|held| *held != finalizer))),
        ),
    };
    set(&mut object["metadata"], field, Some(&remaining).filter(|remaining| **remaining != json!([])));
    let is_removable = deletion::is_removable(request.kind(), &object);
    store.commit(guard, request.caller, object, is_removable).map(drop)
}
