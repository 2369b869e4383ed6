//! The server, as an Envoy on the loopback interface sees it.

use ebb_testing::FakeApi;
use futures::{StreamExt, stream};
use tokio::net::TcpListener;
use tonic::{Code, Status, Streaming, client::Grpc, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::{
    messages::{CLUSTERS, DiscoveryRequest, DiscoveryResponse, Node},
    server::METHOD,
};
use crate::tests::fixture::{Controller, generated};

async fn first_response(address: &str, id: &str, cluster: &str) -> Result<DiscoveryResponse, Status> {
    let mut client = Grpc::new(Endpoint::try_from(format!("http://{address}")).unwrap().connect().await.unwrap());
    let node = Some(Node { id: id.into(), cluster: cluster.into() });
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
async fn a_follower_serves_only_an_envoy_with_the_token_and_its_first_response_is_complete() {
    let (api, listener) = (FakeApi::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap().to_string();
    api.put(generated("app", "kourier", "app.example.com"));
    let mut controller = Controller::follower(&api, api.environment(), Some(listener)).await;
    let key = &controller.context.links.key;
    key.start(&api.client(), &mut controller.tasks).await;
    let token = key.get().unwrap().xds_token();

    let clusters = first_response(&address, &token, "kourier").await.unwrap().resources;
    assert!(clusters.len() == 1 && String::from_utf8_lossy(&clusters[0].value).contains("team/ebb-gateway/80"));
    for (id, cluster, code) in [("wrong", "kourier", Code::Unauthenticated), (&*token, "absent", Code::NotFound)] {
        assert_eq!(first_response(&address, id, cluster).await.unwrap_err().code(), code);
    }
}
