//! A connection that has changed its protocol, as a WebSocket does. It keeps its slot, and its timeouts.

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::copy_bidirectional,
    sync::watch,
    time::{Instant, timeout_at},
};
use tokio_util::io::InspectReader;

use crate::{backend::Lease, endpoint::Exchange, relay::Deadlines};

pub async fn run(
    [client, app]: [OnUpgrade; 2],
    mut exchange: Exchange,
    mut lease: Option<Lease>,
    Deadlines { start, end, idle }: Deadlines,
) -> anyhow::Result<()> {
    let (client, app) = timeout_at(start, async { tokio::try_join!(client, exchange.drive(app)) }).await??;
    lease.iter_mut().for_each(Lease::become_tunnel);

    let (app_data, mut app_data_changes) = watch::channel(());
    let (mut client, mut app) =
        (TokioIo::new(client), InspectReader::new(TokioIo::new(app), |_| app_data.send_replace(())));
    let app_timeout = async {
        let mut limit = start;
        while timeout_at(idle.map_or(limit, |idle| limit.min(Instant::now() + idle)), app_data_changes.changed())
            .await
            .is_ok()
        {
            limit = end;
        }
    };
    tokio::select! {
        copied = timeout_at(end, copy_bidirectional(&mut client, &mut app)) => drop(copied??),
        () = app_timeout => {}
    }
    Ok(())
}
