//! The connector against the acceptor, over loopback.

use std::time::{Duration, SystemTime};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{Principal::*, *};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn helper(revision: &str) -> Identity {
    let address = [10, 0, 0, 1].into();
    Identity::Helper { namespace: "team".into(), pod: "pod".into(), address, revision_uid: revision.into() }
}

fn authority() -> Authority {
    Authority::generate(SystemTime::now()).unwrap()
}

fn credentials(authority: &Authority, principal: Principal) -> Credentials {
    authority.issue(principal, SystemTime::now(), DAY).unwrap()
}

fn tls(authority: &Authority, principal: Principal) -> MutualTls {
    MutualTls::new(&credentials(authority, principal)).unwrap()
}

async fn open_link(server: &MutualTls, client: &MutualTls, identity: Identity) -> Result<(Channel, Channel), Error> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let accept = async { server.accept_link(listener.accept().await.unwrap().0).await };
    let (server, client) = tokio::join!(accept, client.connect_link(listener.local_addr().unwrap(), &identity));
    let server = server?;
    assert_eq!((server.identity, server.source), (identity, [127, 0, 0, 1].into()));
    Ok((server.channel, client?))
}

async fn can_link(server: &MutualTls, client: &MutualTls) -> bool {
    open_link(server, client, helper("one")).await.is_ok()
}

#[tokio::test]
async fn certificate_proves_its_own_principal_and_nothing_else() {
    let (ca, proxy) = (authority(), Identity::Proxy { pod: "proxy".into(), knows_runners: true });
    for (holder, identity, is_admitted) in [
        (Proxy, proxy.clone(), true),
        (Revision("one"), helper("one"), true),
        (Revision("one"), helper("other"), false),
        (Revision("one"), helper("*"), false),
        (Revision("one"), proxy.clone(), false),
        (Gateway, proxy.clone(), false),
        (Metrics, proxy, false),
    ] {
        match open_link(&tls(&ca, Controller), &tls(&ca, holder), identity.clone()).await {
            Ok(_) => assert!(is_admitted, "{holder:?} as {identity:?}"),
            Err(error) => assert!(!is_admitted && matches!(error, Error::WrongPrincipal(_)), "{holder:?}: {error}"),
        }
    }
}

#[tokio::test]
async fn each_end_refuses_another_authority_and_an_expired_certificate() {
    let ca = authority();
    let foreign = |principal| Credentials { roots: ca.roots(), ..credentials(&authority(), principal) };
    let expired = |principal| ca.issue(principal, SystemTime::now() - 2 * DAY, DAY).unwrap();
    let (server, client) = (tls(&ca, Controller), tls(&ca, Revision("one")));
    assert!(can_link(&server, &client).await);
    for bad in [foreign(Controller), expired(Controller), credentials(&ca, Revision("one"))] {
        assert!(!can_link(&MutualTls::new(&bad).unwrap(), &client).await);
    }
    for bad in [foreign(Revision("one")), expired(Revision("one"))] {
        assert!(!can_link(&server, &MutualTls::new(&bad).unwrap()).await);
    }
    assert!(!can_link(&MutualTls::default(), &client).await);
}

#[tokio::test]
async fn both_sides_of_a_change_of_root_trust_each_other_until_the_previous_root_is_dropped() {
    let old = authority();
    let new = old.successor(SystemTime::now()).unwrap();
    let only_new = Authority { previous: None, ..new.clone() };
    for (server, client, is_admitted) in [
        (&new, &old, true),
        (&old, &new, true),
        (&only_new, &new, true),
        (&new, &only_new, true),
        (&only_new, &old, false),
    ] {
        assert_eq!(can_link(&tls(server, Controller), &tls(client, Revision("one"))).await, is_admitted);
    }
}

#[tokio::test]
async fn new_credentials_apply_to_new_links_and_leave_open_ones_alone() {
    let (first, second) = (authority(), authority());
    let (server, client) = (tls(&first, Controller), tls(&first, Revision("one")));
    let (mut accepted, mut opened) = open_link(&server, &client, helper("one")).await.unwrap();
    assert!(server.set(&Credentials { key: "damaged".into(), ..credentials(&second, Controller) }).is_err());
    assert!(can_link(&server, &client).await);

    server.set(&credentials(&second, Controller)).unwrap();
    assert!(!can_link(&server, &client).await);
    opened.sender.send(&"still open").await.unwrap();
    assert_eq!(accepted.receiver.receive::<String>().await.unwrap(), "still open");
}

#[tokio::test]
async fn plain_text_is_not_answered() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    client.write_all(b"{\"role\": \"proxy\", \"pod\": \"proxy\"}\n").await.unwrap();
    assert!(tls(&authority(), Controller).accept_link(listener.accept().await.unwrap().0).await.is_err());
    const TLS_ALERT: u8 = 21;
    assert_eq!(client.read_u8().await.unwrap(), TLS_ALERT);
}

#[tokio::test]
async fn helper_cannot_send_a_large_message() {
    let ca = authority();
    let (controller, pod) = (tls(&ca, Controller), tls(&ca, Revision("one")));
    let (mut server, mut client) = open_link(&controller, &pod, helper("one")).await.unwrap();
    client.sender.send(&"x".repeat(10_000)).await.unwrap();
    assert!(matches!(server.receiver.receive::<String>().await, Err(Error::Framing(_))));
}

#[test]
fn authority_with_another_roots_key_fails_its_check() {
    let (ca, now) = (authority(), SystemTime::now());
    assert!(ca.check(now).is_ok());
    assert!(Authority { key: authority().key, ..ca }.check(now).is_err());
}
