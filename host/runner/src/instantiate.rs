//! Instantiates a component within its limits.

use std::time::Duration;

use wasmtime::{
    Store, UpdateDeadline,
    component::{Instance, InstancePre},
};

use crate::{limits::Limits, memory::Reservation, turns::is_slice_over};

/// Instances that start at the same time can each hold memory that another needs. All of them then fail before they
/// have started, and none notifies the others.
const MEMORY_RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Waits if other requests hold the memory that the instance needs to start.
pub async fn instantiate<T: AsMut<Reservation> + Send>(
    component: &InstancePre<T>,
    limits: &Limits,
    new_guest: impl Fn(Reservation) -> wasmtime::Result<T>,
) -> wasmtime::Result<(Store<T>, Instance)> {
    loop {
        let mut store = Store::new(component.engine(), new_guest(limits.memory.reservation())?);
        store.limiter(|guest| guest.as_mut());
        crate::host_memory::limit_store(&mut store);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| Ok(at_tick()));
        match component.instantiate_async(&mut store).await {
            Ok(instance) => {
                store.data_mut().as_mut().has_started = true;
                return Ok((store, instance));
            }
            Err(_) if store.data_mut().as_mut().was_blocked_by_others => drop(store),
            Err(error) => return Err(error),
        }
        let _ = tokio::time::timeout(MEMORY_RETRY_INTERVAL, limits.memory.freed.notified()).await;
    }
}

fn at_tick() -> UpdateDeadline {
    // Unlike wasmtime's own way to yield, tokio's lets the thread look at its sockets and timers.
    if is_slice_over() {
        UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))
    } else {
        UpdateDeadline::Continue(1)
    }
}
