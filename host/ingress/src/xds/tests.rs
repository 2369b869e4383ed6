//! The server, as an Envoy on the loopback interface sees it.

use ebb_link::{Authority, MutualTls, Principal, ROOT_LIFE};
use ebb_testing::FakeApi;
use futures::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tonic::{Code, Status, Streaming, client::Grpc, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::{
    messages::{CLUSTERS, DiscoveryRequest, DiscoveryResponse, Node},
    server::METHOD,
};
use crate::tests::fixture::{Controller, generated};

async fn first_response(address: &str, tls: MutualTls, cluster: &str) -> Result<DiscoveryResponse, Status> {
    let address = address.to_owned();
    let connect = tower::service_fn(move |_| {
        let (tls, address) = (tls.clone(), address.clone());
        async move { tls.connect(address, Principal::Controller).await.map(TokioIo::new) }
    });
    let mut client = Grpc::new(Endpoint::from_static("http://controller").connect_with_connector_lazy(connect));
    let node = Some(Node { cluster: cluster.into() });
    let requests = stream::iter([DiscoveryRequest { node, type_url: CLUSTERS.into(), ..Default::default() }]);
    client.ready().await.unwrap();
    let call = client.streaming(
        tonic::Request::new(requests.chain(stream::pending())),
        METHOD.parse().unwrap(),
        ProstCodec::default(),
    );
    let mut responses: Streaming<DiscoveryResponse> = call.await?.into_inner();
    Ok(responses.message().await?.unwrap())
}

#[tokio::test]
async fn a_follower_serves_only_an_envoy_with_the_gateways_certificate_and_its_first_response_is_complete() {
    let (api, listener) = (FakeApi::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap().to_string();
    api.put(generated("app", "kourier", "app.example.com"));
    let controller = Controller::follower(&api, api.environment(), Some(listener)).await;
    let now = std::time::SystemTime::now();
    let authority = Authority::generate(now).unwrap();
    controller.context.links.certificates.use_temporary(authority.clone().into()).unwrap();
    let tls = |principal| MutualTls::new(&authority.issue(principal, now, ROOT_LIFE).unwrap()).unwrap();

    let clusters = first_response(&address, tls(Principal::Gateway), "kourier").await.unwrap().resources;
    assert!(clusters.len() == 1 && String::from_utf8_lossy(&clusters[0].value).contains("team/ebb-gateway/80"));
    assert_eq!(first_response(&address, tls(Principal::Gateway), "absent").await.unwrap_err().code(), Code::NotFound);
    assert!(first_response(&address, tls(Principal::Revision("tenant")), "kourier").await.is_err());
}
