//! Keeps traffic where it is until the shared runner has loaded each Revision that is to get some.

use ebb_api::{serving::TrafficTarget, status::Condition};
use ebb_kube::Key;
use ebb_link::runner::LoadState;

use crate::context::Context;

/// The reason of a Route that waits.
pub const LOADING: &str = "Loading";

/// A Revision that has lost its Routes stays Ready, though the runner has dropped it.
pub fn wait_for_runner(
    Context { cluster, links, .. }: &Context,
    route: &Key,
    served: &[TrafficTarget],
    next: &[TrafficTarget],
) -> Option<Condition> {
    let is_new = |name: &&str| served.iter().all(|target| target.revision() != Some(name));
    let name = next.iter().filter_map(TrafficTarget::revision).filter(is_new).find(|name| {
        let revision = cluster.revisions.get(&route.sibling(*name)).filter(|revision| revision.is_shared());
        revision.is_some_and(|revision| links.runners.state(&revision) != Some(LoadState::Ready))
    })?;
    Some(Condition::waiting(LOADING, format!("Revision {name:?} gets its traffic once the runner has loaded it.")))
}
