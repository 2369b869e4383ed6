//! One proxy's link: which revisions the runner can serve, and when the proxy no longer needs it.

use std::convert::Infallible;

use ebb_link::{
    Channel, Error, RunnerClient,
    runner::{FromProxy, HEARTBEAT, LoadState, SILENCE_TIMEOUT, ToProxy},
};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::revisions::Revisions;

/// Holds `user` until the proxy releases the runner.
pub async fn serve(
    client: RunnerClient,
    revisions: &Revisions,
    stopping: &CancellationToken,
    user: TaskTrackerToken,
) -> Result<Infallible, Error> {
    let Channel { mut receiver, mut sender } = client.accept_link().await?;
    let ((states, mut changes), mut user) = (revisions.subscribe(), Some(user));
    let receive = async {
        loop {
            match receiver.receive_within(SILENCE_TIMEOUT).await? {
                FromProxy::Wanted { revision_uid } => drop(revisions.get(&revision_uid).inspect(|it| it.want())),
                FromProxy::Released => drop(user.take()),
                FromProxy::Heartbeat => {}
            }
        }
    };
    let send = async {
        let ready = states.into_iter().filter(|(_, state)| *state == LoadState::Ready);
        sender.send(&ToProxy::All { revision_uids: ready.map(|(uid, _)| uid).collect() }).await?;
        let (mut heartbeats, mut has_sent_stopping) = (interval(HEARTBEAT), false);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let message = tokio::select! {
                _ = heartbeats.tick() => ToProxy::Heartbeat,
                () = stopping.cancelled(), if !has_sent_stopping => ToProxy::Stopping,
                Some(change) = changes.recv() => match change {
                    (revision_uid, Some(LoadState::Ready)) => ToProxy::Added { revision_uid },
                    (revision_uid, None) => ToProxy::Removed { revision_uid },
                    _ => continue,
                },
            };
            has_sent_stopping |= message == ToProxy::Stopping;
            sender.send(&message).await?;
        }
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
