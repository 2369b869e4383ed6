//! Settles once whether a Revision's pods can stand by, since that shapes the pod template.

use std::collections::BTreeMap;

use ebb_api::{
    serving::{Revision, RevisionStatus},
    standby::{AVAILABLE, Entrypoint, MODE, Mode},
    status::Condition,
};
use ebb_kube::Cluster;
use ebb_registry::Entrypoints;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use serde_json::json;

/// In the status: what [`entrypoints`] returns.
const ENTRYPOINTS: &str = "ebb.dev/entrypoints";

/// These refuse to run as any process but the first: s6-overlay's, and systemd's.
const INIT_PROGRAMS: [&str; 5] =
    ["/init", "/sbin/init", "/usr/sbin/init", "/lib/systemd/systemd", "/usr/lib/systemd/systemd"];

/// By the name of each container whose image's configuration ebb has read.
pub fn entrypoints(status: &RevisionStatus) -> BTreeMap<String, Entrypoint> {
    status.common.annotations.get(ENTRYPOINTS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

pub fn settle(cluster: &Cluster, revision: &Revision, read: &Entrypoints, status: &mut RevisionStatus, now: Timestamp) {
    let annotations = revision.annotations();
    let Some(mode) = cluster.config().autoscaler.standby_mode(annotations) else { return };
    let is_default = !annotations.contains_key(MODE);
    // The operator's default is not meant for components.
    if revision.spec.is_wasm() && is_default {
        return;
    }
    let mut launched = revision.spec.pod.containers.iter().filter(|_| cluster.environment.capabilities.runs_helpers);
    let problem = revision.spec.standby_obstacle(annotations).map(|obstacle| ("Incompatible", obstacle));
    if let Some((reason, cause)) =
        problem.or_else(|| launched.find_map(|it| launch_problem(it, mode == Mode::Paused && !is_default, read)))
    {
        let message = format!("The revision scales to zero with no standby, because {cause}.");
        return status.common.set_info_condition(AVAILABLE, Some(Condition::failed(reason, message)), now);
    }
    status.standby_mode = Some(mode);
    let known = BTreeMap::from_iter(read.iter().filter_map(|(name, read)| Some((name, read.as_ref().ok()?))));
    if !known.is_empty() {
        status.common.annotations.insert(ENTRYPOINTS.into(), json!(known).to_string());
    }
}

/// Attaching shares the pod's process namespace, which only the template's author may choose.
fn launch_problem(container: &Container, may_attach: bool, read: &Entrypoints) -> Option<(&'static str, String)> {
    let (name, read) = (&container.name, read.get(&container.name));
    let command = Entrypoint::command_line(read.and_then(|read| read.as_ref().ok()), container);
    match command.iter().flatten().next() {
        Some(program) if INIT_PROGRAMS.contains(&program.as_str()) => {
            Some(("Incompatible", format!("{program} in the container {name:?} must be the first process")))
        }
        None if !may_attach => {
            let cause = read.and_then(|read| read.as_ref().err()).map_or("it names none", String::as_str);
            let advice = format!("set the container's command, or {MODE}: paused");
            Some(("NoCommand", format!("ebb cannot read the command of {name:?} from its image ({cause}); {advice}")))
        }
        _ => None,
    }
}
