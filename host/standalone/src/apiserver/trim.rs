//! Returns freed memory to the system after the start, and after each burst of writes.

use std::{sync::Arc, time::Duration};

use tokio::{task::spawn_blocking, time::sleep};

use crate::apiserver::store::Store;

/// A burst has ended when nothing is written for this long.
const QUIET_TIME: Duration = Duration::from_secs(2);

/// Fewer writes than this free too little to be worth a walk through the heap.
const MIN_WRITES: u64 = 100;

pub async fn after_bursts(store: Arc<Store>) {
    let (mut trimmed_at, mut is_starting) = (0, true);
    loop {
        let before = store.version();
        sleep(QUIET_TIME).await;
        if store.version() != before {
            continue;
        }
        if before - trimmed_at >= MIN_WRITES {
            trimmed_at = before;
            spawn_blocking(ebb_heap::trim).await.ok();
        }
        // Only once, since it slows the next request a little.
        if std::mem::take(&mut is_starting) {
            spawn_blocking(ebb_heap::unmap_program).await.ok();
        }
    }
}
