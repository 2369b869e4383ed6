//! Shares the blocking threads and the sandbox's slots among plugins and namespaces.
//!
//! A call that may be slow waits here for a permit, and holds no thread or slot until it has one.

use ebb_kube::queue::without_worker_slot;
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{JoinError, spawn_blocking},
};

use crate::semaphores::Semaphores;

/// Concurrent calls for each [`Purpose`]. A namespace gets only one, so its slow calls leave room for other namespaces.
pub const CALLS_PER_PLUGIN: usize = 2;

/// Concurrent calls of all third-party plugins. One plugin needs at most three: for admission, as the live policy and
/// as the shadow policy.
const CALLS_PER_NAMESPACE: usize = 4;

/// The sandbox's other slots stay free for bundled policies, so that their quick calls never wait.
const THIRD_PARTY_CALLS: usize = ebb_sandbox::SLOTS as usize - 4;

/// Concurrent compilations. Each takes a core and much memory.
const COMPILATIONS: usize = 4;

pub struct Calls {
    plugins_in_namespaces: Semaphores<(Purpose, String, String)>,
    plugins: Semaphores<(Purpose, String)>,
    namespaces: Semaphores<String>,
    third_parties: Semaphores<()>,
    compilations: Semaphores<()>,
}

/// Each purpose has its own queue, so that an apply waits for no background work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    Admitting,
    Reconciling,
    Loading,
}

#[derive(Clone)]
pub struct Callee {
    pub name: String,
    pub is_third_party: bool,
}

impl Callee {
    /// For code that comes with ebb.
    pub fn bundled(name: &str) -> Self {
        Self { name: name.into(), is_third_party: false }
    }
}

pub struct Permit(Vec<OwnedSemaphorePermit>);

impl Default for Calls {
    fn default() -> Self {
        Self {
            plugins_in_namespaces: Semaphores::new(1),
            plugins: Semaphores::new(CALLS_PER_PLUGIN),
            namespaces: Semaphores::new(CALLS_PER_NAMESPACE),
            third_parties: Semaphores::new(THIRD_PARTY_CALLS),
            compilations: Semaphores::new(COMPILATIONS),
        }
    }
}

impl Calls {
    /// For a reconciler. Its queue starts other work if this takes long.
    pub async fn run<T: Send + 'static>(
        &self,
        callee: &Callee,
        namespace: &str,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        without_worker_slot(async { self.permit(Purpose::Reconciling, callee, namespace).await.run(call).await }).await
    }

    /// `namespace` is empty for a call that is made for no namespace.
    pub async fn permit(&self, purpose: Purpose, callee: &Callee, namespace: &str) -> Permit {
        let own = self.plugins_in_namespaces.acquire((purpose, callee.name.clone(), namespace.into()), 1).await;
        let mut permit = Permit(vec![own]);
        // Taken before the plugin's permit, so that a namespace at its limit does not hold that permit while it waits.
        if callee.is_third_party && !namespace.is_empty() {
            permit.0.push(self.namespaces.acquire(namespace.into(), 1).await);
        }
        permit.0.push(self.plugins.acquire((purpose, callee.name.clone()), 1).await);
        if callee.is_third_party {
            permit.0.push(self.third_parties.acquire((), 1).await);
        }
        permit
    }

    /// For the scaling loop, which orders and limits the calls of each policy itself.
    pub async fn permit_to_scale(&self, is_third_party: bool, namespace: Option<&str>) -> Permit {
        let mut permit = Permit(Vec::new());
        if is_third_party {
            if let Some(namespace) = namespace {
                permit.0.push(self.namespaces.acquire(namespace.into(), 1).await);
            }
            permit.0.push(self.third_parties.acquire((), 1).await);
        }
        permit
    }

    /// A compilation cannot be stopped, so a Plugin that is updated again and again has only one under way.
    pub async fn permit_to_compile(&self, plugin: &str) -> Permit {
        let mut permit = self.permit(Purpose::Loading, &Callee::bundled(plugin), "").await;
        permit.0.push(self.compilations.acquire((), 1).await);
        permit
    }
}

impl Permit {
    /// The permit is held until the call ends, also if nobody waits for it any more.
    pub async fn run<T: Send + 'static>(self, call: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
        spawn_blocking(move || {
            let _held = self;
            call()
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::FutureExt;

    use super::*;

    fn third_party(name: impl ToString) -> Callee {
        Callee { name: name.to_string(), is_third_party: true }
    }

    fn try_permit(calls: &Calls, callee: &Callee, namespace: &str) -> Option<Permit> {
        calls.permit(Purpose::Admitting, callee, namespace).now_or_never()
    }

    #[test]
    fn neither_one_plugin_nor_one_namespace_gets_every_permit() {
        let calls = Calls::default();
        let slow = third_party("slow");
        let of_plugin = Vec::from_iter(["a", "a", "a", "b", "c"].map(|team| try_permit(&calls, &slow, team)));
        assert_eq!(Vec::from_iter(of_plugin.iter().map(Option::is_some)), [true, false, false, true, false]);
        assert!(calls.permit(Purpose::Reconciling, &slow, "a").now_or_never().is_some());

        let of_namespace = Vec::from_iter((0..32).filter_map(|name| try_permit(&calls, &third_party(name), "greedy")));
        assert_eq!(of_namespace.len(), CALLS_PER_NAMESPACE);
        assert!(try_permit(&calls, &third_party("other"), "a").is_some());
        assert!(try_permit(&calls, &third_party(0), "c").is_some());
    }

    #[test]
    fn third_parties_together_leave_room_for_bundled_plugins() {
        let calls = Calls::default();
        let held = Vec::from_iter((0..32).filter_map(|one| try_permit(&calls, &third_party(one), &one.to_string())));
        assert_eq!(held.len(), THIRD_PARTY_CALLS);
        assert!(calls.permit_to_scale(true, Some("team")).now_or_never().is_none());
        assert!(try_permit(&calls, &Callee::bundled("job"), "0").is_some());
    }

    #[tokio::test]
    async fn an_abandoned_compilation_delays_only_the_next_of_its_plugin() {
        let (calls, (finish, finished)) = (Calls::default(), mpsc::channel::<()>());
        assert!(calls.permit_to_compile("large").await.run(move || finished.recv()).now_or_never().is_none());
        assert!(calls.permit_to_compile("large").now_or_never().is_none());
        assert!(calls.permit_to_compile("other").now_or_never().is_some());
        drop(finish);
        calls.permit_to_compile("large").await;
    }
}
