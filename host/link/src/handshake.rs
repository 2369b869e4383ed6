//! Each side proves that it holds a secret, without sending it.

use std::{net::IpAddr, time::Duration};

use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};
use serde::{Deserialize, Serialize};
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};

use crate::{Channel, Error, VERSION};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The root secret, which controllers and proxies hold, or one revision's credential.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl Secret {
    pub fn generate() -> Result<Self, Error> {
        random().map(Self)
    }

    /// What the helpers of one revision hold. It proves nothing else.
    pub fn for_revision(&self, uid: &str) -> Self {
        Self(self.sign(&format!("revision {uid}")))
    }

    /// What an Envoy must know to reach the xDS server. It cannot be turned back into the root secret.
    pub fn xds_token(&self) -> String {
        self.for_revision("xds").0
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes())
    }

    fn sign(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.key(), text.as_bytes()))
    }

    fn verify(&self, text: &str, proof: &str) -> Result<(), Error> {
        let proof = hex::decode(proof).map_err(|_| Error::Unauthenticated)?;
        hmac::verify(&self.key(), text.as_bytes(), &proof).map_err(|_| Error::Unauthenticated)
    }
}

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

/// Connects to a controller.
pub async fn connect(address: impl ToSocketAddrs, identity: Identity, secret: &Secret) -> Result<Channel, Error> {
    let stream = timeout(TIMEOUT, TcpStream::connect(address)).await.map_err(|_| Error::Silent)??;
    let mut channel = Channel::new(stream)?;
    let challenge: Challenge = channel.receiver.receive_within(TIMEOUT).await?;
    let nonce = random()?;
    let proof = secret.sign(&format!("hello {}", challenge.nonce));
    channel.sender.send(&Hello { version: VERSION, identity, nonce: nonce.clone(), proof }).await?;
    let welcome: Welcome = channel.receiver.receive_within(TIMEOUT).await?;
    secret.verify(&format!("welcome {nonce}"), &welcome.proof)?;
    Ok(channel)
}

/// Answers a connection to the controller. A helper has proved its revision, and nothing else of its identity.
pub async fn accept(stream: TcpStream, root: &Secret) -> Result<(Identity, Channel), Error> {
    let mut channel = Channel::new(stream)?;
    let nonce = random()?;
    channel.sender.send(&Challenge { nonce: nonce.clone() }).await?;
    let hello: Hello = channel.receiver.receive_within(TIMEOUT).await?;
    if hello.version != VERSION {
        return Err(Error::Version(hello.version));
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
    Ok((hello.identity, channel))
}

fn random() -> Result<String, Error> {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::Randomness)?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    fn helper(revision: &str) -> Identity {
        Identity::Helper {
            namespace: "team".into(),
            pod: "pod".into(),
            address: [10, 0, 0, 1].into(),
            revision_uid: revision.into(),
        }
    }

    async fn meet(root: &Secret, identity: Identity, secret: &Secret) -> Result<(Channel, Channel), Error> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = async { accept(listener.accept().await.unwrap().0, root).await };
        let (server, client) = tokio::join!(server, connect(listener.local_addr().unwrap(), identity.clone(), secret));
        let (seen, server) = server?;
        assert_eq!(seen, identity);
        Ok((server, client?))
    }

    #[tokio::test]
    async fn credential_proves_its_own_revision_and_nothing_else() {
        let root = Secret::generate().unwrap();
        let (credential, proxy) = (root.for_revision("one"), Identity::Proxy { pod: "proxy".into() });
        assert!(meet(&root, proxy.clone(), &root).await.is_ok());
        assert!(meet(&root, helper("one"), &credential).await.is_ok());
        for identity in [helper("other"), proxy] {
            assert!(matches!(meet(&root, identity, &credential).await, Err(Error::Unauthenticated)));
        }
    }

    #[tokio::test]
    async fn client_refuses_a_controller_without_the_key() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let impostor = async {
            let mut channel = Channel::new(listener.accept().await.unwrap().0).unwrap();
            channel.sender.send(&Challenge { nonce: "1".into() }).await.unwrap();
            let hello: Hello = channel.receiver.receive().await.unwrap();
            channel.sender.send(&Welcome { proof: hello.proof }).await.unwrap();
        };
        let secret = Secret::generate().unwrap();
        let ((), result) = tokio::join!(impostor, connect(listener.local_addr().unwrap(), helper("one"), &secret));
        assert!(matches!(result, Err(Error::Unauthenticated)));
    }

    #[tokio::test]
    async fn helper_cannot_send_a_large_message() {
        let root = Secret::generate().unwrap();
        let (mut server, mut client) = meet(&root, helper("one"), &root.for_revision("one")).await.unwrap();
        client.sender.send(&"x".repeat(10_000)).await.unwrap();
        assert!(matches!(server.receiver.receive::<String>().await, Err(Error::Framing(_))));
    }
}
