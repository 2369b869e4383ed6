//! Requests to a pod whose helper takes them over TLS.

use ebb_link::helper::TLS_PORTS;

use super::*;

/// The helper's port is fixed, so the test's pod has a loopback address of its own.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn request_goes_only_to_a_helper_of_its_revision() {
    let (fixture, address) = (Fixture::new(json!({})).await, SocketAddr::from(([127, 81, 12, 1], TLS_PORTS[0])));
    let helper = ebb_net::listen(address).unwrap();
    fixture.backend.set_instances([("pod".into(), address)].into());
    let accept_as = async |revision| {
        tls(Principal::Revision(revision)).accept(helper.accept().await.unwrap().0, Principal::Proxy).await
    };
    let mut client = fixture.send(POST).await;
    assert!(accept_as("another").await.is_err());

    let (mut pod, mut request) = (accept_as("uid").await.unwrap(), Vec::new());
    while !request.ends_with(b"whole") {
        request.push(pod.read_u8().await.unwrap());
    }
    pod.write_all(OK.as_bytes()).await.unwrap();
    assert!(client.until("done").await.ends_with("done"));
}
