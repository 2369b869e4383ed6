//! As much of Envoy's discovery protocol as the server reads and writes.

use ebb_sandbox::ingress::XdsResource;
use prost::Message;

use crate::certificates::KeyPair;

pub const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
pub const SECRETS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
pub const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";

#[derive(Message)]
pub struct DiscoveryRequest {
    #[prost(message, optional, tag = "2")]
    pub node: Option<Node>,
    #[prost(string, repeated, tag = "3")]
    pub resource_names: Vec<String>,
    #[prost(string, tag = "4")]
    pub type_url: String,
    #[prost(string, tag = "5")]
    pub response_nonce: String,
    #[prost(message, optional, tag = "6")]
    pub error_detail: Option<Status>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, tag = "2")]
    pub cluster: String,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Message)]
pub struct DiscoveryResponse {
    #[prost(string, tag = "1")]
    pub version_info: String,
    #[prost(message, repeated, tag = "2")]
    pub resources: Vec<Any>,
    #[prost(string, tag = "4")]
    pub type_url: String,
    #[prost(string, tag = "5")]
    pub nonce: String,
}

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Message)]
struct Secret {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    tls_certificate: Option<TlsCertificate>,
}

#[derive(Message)]
struct TlsCertificate {
    #[prost(message, optional, tag = "1")]
    certificate_chain: Option<DataSource>,
    #[prost(message, optional, tag = "2")]
    private_key: Option<DataSource>,
}

#[derive(Message)]
struct DataSource {
    #[prost(bytes = "vec", tag = "2")]
    inline_bytes: Vec<u8>,
}

pub fn secret(name: &str, pair: KeyPair) -> XdsResource {
    let [certificate_chain, private_key] =
        [pair.chain, pair.key].map(|bytes| Some(DataSource { inline_bytes: bytes.0 }));
    let secret = Secret { name: name.into(), tls_certificate: Some(TlsCertificate { certificate_chain, private_key }) };
    XdsResource { type_url: SECRETS.into(), name: name.into(), protobuf: secret.encode_to_vec(), addition: Vec::new() }
}
