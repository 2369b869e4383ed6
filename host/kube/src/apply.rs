//! Server-side apply and deletion, for objects of any kind.

use std::fmt::Debug;

use ebb_api::drift::omit_emptied;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The controller's field manager.
pub const MANAGER: &str = "ebb";

/// The reason of a condition that quotes a [`refusal`].
pub const REFUSED: &str = "Refused";

/// Who applies, and how.
#[derive(Clone, Copy)]
pub struct Apply<'a> {
    pub manager: &'a str,
    pub dry_run: bool,
}

impl<'a> Apply<'a> {
    pub const fn by(manager: &'a str) -> Self {
        Self { manager, dry_run: false }
    }

    /// Sets the fields in `desired`, also those that another manager owns, and removes those that this manager applied
    /// earlier and `desired` lacks. `current` is the stored object, or null if the caller has not read it.
    pub async fn send<K>(self, api: &Api<K>, name: &str, current: &Value, mut desired: Value) -> kube::Result<K>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        omit_emptied(current, &mut desired);
        let params = PatchParams { dry_run: self.dry_run, ..PatchParams::apply(self.manager).force() };
        api.patch(name, &params, &Patch::Apply(desired)).await
    }
}

/// Succeeds if the object is already gone. With a `uid`, it cannot delete a later object of the same name.
pub async fn delete<K>(api: &Api<K>, name: &str, uid: Option<String>) -> kube::Result<()>
where
    K: Clone + Debug + DeserializeOwned,
{
    let preconditions = uid.map(|uid| Preconditions { uid: Some(uid), resource_version: None });
    match api.delete(name, &DeleteParams { preconditions, ..DeleteParams::background() }).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        answer => answer.map(drop),
    }
}

/// Whether a quota, an admission policy or validation has refused a write. That is for the user to see, and a quick
/// retry would not help.
pub fn is_refusal(status: &kube::core::Status) -> bool {
    matches!(status.code, 400 | 403 | 413 | 422)
}

/// The API server's message, if [`is_refusal`].
pub fn refusal(error: &kube::Error) -> Option<&str> {
    match error {
        kube::Error::Api(status) if is_refusal(status) => Some(&status.message),
        _ => None,
    }
}
