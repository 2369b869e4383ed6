//! Envoy's messages in the form that the host serves.

use ebb_sdk::ingress::XdsResource;
use prost::Message;

use crate::envoy::protobuf::type_url;

/// Envoy gets `base` once, merged with the `addition` of every KIngress that returns a resource of this name.
pub fn resource<M: Message>(type_name: &str, name: &str, base: &M, addition: &M) -> XdsResource {
    XdsResource {
        type_url: type_url(type_name),
        name: name.into(),
        protobuf: base.encode_to_vec(),
        addition: addition.encode_to_vec(),
    }
}
