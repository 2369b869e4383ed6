//! The connector against the acceptor, over loopback.

use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use super::*;

fn helper(revision: &str) -> Identity {
    Identity::Helper {
        namespace: "team".into(),
        pod: "pod".into(),
        address: [10, 0, 0, 1].into(),
        revision_uid: revision.into(),
    }
}

fn acceptor(root: &Secret) -> Acceptor {
    Acceptor::new(watch::Sender::new(Some(root.clone())))
}

async fn open_link(root: &Secret, identity: Identity, secret: &Secret) -> Result<(Channel, Channel), Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = async { acceptor(root).accept_link(listener.accept().await.unwrap().0).await };
    let (server, client) = tokio::join!(server, connect(listener.local_addr().unwrap(), identity.clone(), secret));
    let server = server?;
    assert_eq!((server.identity, server.source), (identity, [127, 0, 0, 1].into()));
    Ok((server.channel, client?))
}

#[tokio::test]
async fn credential_proves_its_own_revision_and_nothing_else() {
    let root = Secret::generate().unwrap();
    let (credential, proxy) = (root.for_revision("one"), Identity::Proxy { pod: "proxy".into() });
    assert!(open_link(&root, proxy.clone(), &root).await.is_ok());
    assert!(open_link(&root, helper("one"), &credential).await.is_ok());
    for identity in [helper("other"), proxy] {
        assert!(matches!(open_link(&root, identity, &credential).await, Err(Error::Unauthenticated)));
    }
}

#[tokio::test]
async fn client_refuses_a_controller_without_the_key() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = async {
        let mut channel = Channel::new(listener.accept().await.unwrap().0);
        channel.sender.send(&json!({"nonce": "1"})).await.unwrap();
        let hello: Value = channel.receiver.receive().await.unwrap();
        channel.sender.send(&json!({"proof": hello["proof"]})).await.unwrap();
    };
    let secret = Secret::generate().unwrap();
    let ((), result) = tokio::join!(server, connect(listener.local_addr().unwrap(), helper("one"), &secret));
    assert!(matches!(result, Err(Error::Unauthenticated)));
}

#[tokio::test]
async fn helper_cannot_send_a_large_message() {
    let root = Secret::generate().unwrap();
    let (mut server, mut client) = open_link(&root, helper("one"), &root.for_revision("one")).await.unwrap();
    client.sender.send(&"x".repeat(10_000)).await.unwrap();
    assert!(matches!(server.receiver.receive::<String>().await, Err(Error::Framing(_))));
}

#[test]
fn only_the_xds_token_of_the_current_key_is_accepted() {
    let (root, other) = (Secret::generate().unwrap(), Secret::generate().unwrap());
    assert!(acceptor(&root).is_xds_token(&root.xds_token()));
    for token in [other.xds_token(), root.0.clone(), String::new()] {
        assert!(!acceptor(&root).is_xds_token(&token));
    }
    assert!(!Acceptor::default().is_xds_token(&root.xds_token()));
}
