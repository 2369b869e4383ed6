//! The private certificate authorities that the controller trusts, which runners need in order to pull.

use std::sync::Arc;

use ebb_link::runner::FromController;
use ebb_net::trust::PrivateAuthorities;
use k8s_openapi::ByteString;
use tokio::{sync::watch, task::spawn_blocking};

/// The message for the runners. `None` if there is none to send.
pub type Authorities = Option<Arc<FromController>>;

/// Marks `current` as changed only if they have.
pub async fn read_into(current: &watch::Sender<Authorities>) {
    let Ok(read) = spawn_blocking(PrivateAuthorities::of_this_process).await else { return };
    let [for_all_hosts, for_local_hosts] =
        [read.for_all_hosts, read.for_local_hosts].map(|all| all.into_iter().map(ByteString).collect());
    let message = Some(Arc::new(FromController::Authorities { for_all_hosts, for_local_hosts }));
    current.send_if_modified(|current| std::mem::replace(current, message.clone()) != message);
}
