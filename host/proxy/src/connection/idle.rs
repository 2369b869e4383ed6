//! Decides when a client has sent no request for too long.

use std::time::Duration;

use tokio::time::sleep;

use crate::client::Client;

/// Longer than cloud load balancers keep an idle connection, so that they close first.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(620);

/// The idle timeout while other clients wait for a file descriptor.
const SHORTAGE_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn until_idle(client: &Client) {
    let usual = async { while !stays_idle_for(client, IDLE_TIMEOUT).await {} };
    let in_shortage = async {
        loop {
            client.proxy.descriptors.shortage.notified().await;
            if !client.connection.has_open_response() && Box::pin(stays_idle_for(client, SHORTAGE_IDLE_TIMEOUT)).await {
                break;
            }
        }
    };
    tokio::select! {
        () = usual => {}
        () = in_shortage => {}
    }
}

async fn stays_idle_for(client: &Client, time: Duration) -> bool {
    let requests = client.connection.requests();
    sleep(time).await;
    client.connection.requests() == requests
}
