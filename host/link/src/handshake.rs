//! The start of a link, in which each side proves that it holds a secret without sending it.

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Channel, Error, Secret, secret::random_hex};

pub const VERSION: u32 = 1;

/// For connecting, and for each message of the handshake.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Identity {
    Proxy { pod: String },
    Helper { namespace: String, pod: String, address: IpAddr, revision_uid: String },
}

#[derive(Serialize, Deserialize)]
struct Challenge {
    nonce: String,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    version: u32,
    identity: Identity,
    nonce: String,
    proof: String,
}

#[derive(Serialize, Deserialize)]
struct Welcome {
    proof: String,
}

pub async fn as_client(channel: &mut Channel, identity: Identity, secret: &Secret) -> Result<(), Error> {
    let challenge: Challenge = channel.receiver.receive_within(STEP_TIMEOUT).await?;
    let nonce = random_hex()?;
    let proof = secret.sign(&format!("hello {}", challenge.nonce));
    channel.sender.send(&Hello { version: VERSION, identity, nonce: nonce.clone(), proof }).await?;
    let welcome: Welcome = channel.receiver.receive_within(STEP_TIMEOUT).await?;
    secret.verify(&format!("welcome {nonce}"), &welcome.proof)
}

pub async fn as_server(channel: &mut Channel, root: &Secret) -> Result<Identity, Error> {
    let nonce = random_hex()?;
    channel.sender.send(&Challenge { nonce: nonce.clone() }).await?;
    let hello: Hello = channel.receiver.receive_within(STEP_TIMEOUT).await?;
    if hello.version != VERSION {
        return Err(Error::Version { theirs: hello.version, ours: VERSION });
    }
    let secret = match &hello.identity {
        Identity::Proxy { .. } => root.clone(),
        Identity::Helper { revision_uid, .. } => root.for_revision(revision_uid),
    };
    secret.verify(&format!("hello {nonce}"), &hello.proof)?;
    if matches!(hello.identity, Identity::Proxy { .. }) {
        channel.receiver.allow_large_messages();
    }
    channel.sender.send(&Welcome { proof: secret.sign(&format!("welcome {}", hello.nonce)) }).await?;
    Ok(hello.identity)
}
