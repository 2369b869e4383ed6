//! `google.protobuf`.

use prost::Message;

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

impl Any {
    /// `type_name` is the message's full name, such as `envoy.config.cluster.v3.Cluster`.
    pub fn pack(type_name: &str, message: &impl Message) -> Self {
        Self { type_url: type_url(type_name), value: message.encode_to_vec() }
    }
}

/// A `map<string, Any>` is a list of these on the wire. A `BTreeMap` would only make the plugin larger.
#[derive(Message)]
pub struct MapEntry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Any>,
}

pub fn type_url(type_name: &str) -> String {
    format!("type.googleapis.com/{type_name}")
}

#[derive(Message)]
pub struct Duration {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

impl From<std::time::Duration> for Duration {
    fn from(duration: std::time::Duration) -> Self {
        Self { seconds: duration.as_secs().cast_signed(), nanos: duration.subsec_nanos().cast_signed() }
    }
}
