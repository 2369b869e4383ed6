//! Runs the writes to one kind one at a time.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use crate::apiserver::{
    collection::WriteGuard,
    error::{ApiError, ApiResult},
    request::Request,
    store::{Caller, Store},
};

/// A write to the disk runs on a blocking thread. Once a write has begun it finishes, even if the client disconnects.
pub async fn with_write_lock<T: Send + 'static>(
    store: &Arc<Store>,
    request: Request,
    write: impl FnOnce(&Store, &WriteGuard, &Request) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let (store, guard) = (store.clone(), request.collection.lock().await);
    if !request.kind().is_persistent {
        return write(&store, &guard, &request);
    }
    let write = move || {
        if request.caller == Caller::User && request.query.dry_run.is_none() {
            store.persistence.finish_undo()?;
        }
        write(&store, &guard, &request)
    };
    spawn_blocking(write).await.map_err(ApiError::internal)?
}
