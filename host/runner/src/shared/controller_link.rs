//! The link of the leading controller: assignments come in, and the revisions' states and the load go out.

use std::convert::Infallible;

use ebb_link::{
    Channel, Error, RunnerClient,
    runner::{FromController, HEARTBEAT, SILENCE_TIMEOUT, ToController},
};
use ebb_net::trust::PrivateAuthorities;
use tokio::{
    sync::mpsc::unbounded_channel,
    time::{MissedTickBehavior, interval},
};

use super::revisions::Revisions;
use crate::runtime::Runtime;

pub async fn serve(client: RunnerClient, revisions: &Revisions, runtime: &Runtime) -> Result<Infallible, Error> {
    let Channel { mut receiver, mut sender } = client.accept_link().await?;
    let (states, mut changes) = revisions.subscribe();
    // A link that cannot be written to fails within seconds, which bounds this queue.
    let (answer, mut answers) = unbounded_channel();
    let receive = async {
        loop {
            match receiver.receive_within(SILENCE_TIMEOUT).await? {
                FromController::Authorities { for_all_hosts, for_local_hosts } => {
                    let [for_all_hosts, for_local_hosts] =
                        [for_all_hosts, for_local_hosts].map(|list| list.into_iter().map(|der| der.0).collect());
                    PrivateAuthorities { for_all_hosts, for_local_hosts }.adopt();
                }
                FromController::Assign(assignment) => revisions.assign(*assignment),
                FromController::Remove { revision_uid } => revisions.remove(&revision_uid),
                FromController::Retain { revision_uids, served_uids } => {
                    revisions.retain(revision_uids.into_iter().collect(), &served_uids.into_iter().collect());
                }
                FromController::Unserved { revision_uid } => revisions.record_unserved(&revision_uid),
                FromController::Keep { revision_uid } => revisions.keep(&revision_uid),
                FromController::Active { revision_uid, is_active } => {
                    revisions.get(&revision_uid).inspect(|revision| revision.set_active(is_active));
                }
                FromController::Measure { revision_uid } => {
                    if let Some(usage) = revisions.get(&revision_uid).and_then(|it| it.workload()?.measure()) {
                        let _ = answer.send(ToController::Measured { revision_uid, usage });
                    }
                }
                FromController::Heartbeat => {}
            }
        }
    };
    let send = async {
        // The first report of the load tells the controller that this list is complete.
        for (revision_uid, state) in states {
            sender.send(&ToController::Revision { revision_uid, state }).await?;
        }
        let mut reports = interval(HEARTBEAT);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let message = tokio::select! {
                _ = reports.tick() => ToController::Usage(runtime.usage()),
                Some(answer) = answers.recv() => answer,
                Some(change) = changes.recv() => match change {
                    (revision_uid, Some(state)) => ToController::Revision { revision_uid, state },
                    (_, None) => continue,
                },
            };
            sender.send(&message).await?;
        }
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
