//! Writes protobuf by field number. Envoy's generated types would make this plugin megabytes larger.

use std::time::Duration;

use ebb_sdk::ingress::XdsResource;
use prost::encoding::{bytes, uint64};

#[derive(Clone, Default)]
pub struct Message(Vec<u8>);

/// Each method writes one more value of a field.
impl Message {
    pub fn new() -> Self {
        Self::default()
    }

    /// Also an enum or a boolean.
    pub fn number(mut self, field: u32, value: impl Into<u64>) -> Self {
        uint64::encode(field, &value.into(), &mut self.0);
        self
    }

    pub fn text(self, field: u32, value: &str) -> Self {
        self.message(field, Self(value.into()))
    }

    pub fn message(mut self, field: u32, value: Self) -> Self {
        bytes::encode(field, &value.0, &mut self.0);
        self
    }

    pub fn each(self, field: u32, values: impl IntoIterator<Item = Self>) -> Self {
        values.into_iter().fold(self, |message, value| message.message(field, value))
    }

    pub fn texts(self, field: u32, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        values.into_iter().fold(self, |message, value| message.text(field, value.as_ref()))
    }

    /// A `UInt32Value` or a `BoolValue`.
    pub fn wrapped(self, field: u32, value: impl Into<u64>) -> Self {
        self.message(field, Self::new().number(1, value))
    }

    pub fn duration(self, field: u32, value: Duration) -> Self {
        self.message(field, Self::new().number(1, value.as_secs()).number(2, value.subsec_nanos()))
    }

    /// This message as a `google.protobuf.Any`.
    pub fn any(self, type_name: &str) -> Self {
        Self::new().text(1, &type_url(type_name)).message(2, self)
    }

    /// This message as the `typed_config` of an extension, which is at `field` there.
    pub fn extension(self, name: &str, field: u32, type_name: &str) -> Self {
        Self::new().text(1, name).message(field, self.any(type_name))
    }

    /// Field 1 of every kind of resource is its name, which this adds.
    pub fn resource(self, type_name: &str, name: &str, addition: Self) -> XdsResource {
        XdsResource {
            type_url: type_url(type_name),
            name: name.into(),
            protobuf: self.text(1, name).0,
            addition: addition.0,
        }
    }
}

fn type_url(type_name: &str) -> String {
    format!("type.googleapis.com/envoy.{type_name}")
}

/// A `core.v3.Address`.
pub fn address(host: &str, port: u16) -> Message {
    Message::new().message(1, Message::new().text(2, host).number(3, port)) // socket_address: address, port_value
}

/// A `core.v3.ConfigSource` for the stream that this came on.
pub fn same_stream() -> Message {
    Message::new().message(3, Message::new()).number(6, 2_u8) // ads, resource_api_version: V3
}
