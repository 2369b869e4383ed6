//! Plugins of the `ingress` world.

pub use crate::bindings::{
    translator::{
        Endpoint, Gateway, Input, Kingress, Needs, Output, Path, Protocol, Read, Rule, SecretCopy, Split, Tls,
        Visibility, XdsResource, XdsSecret,
    },
    types::{Entries, Failure, Fault, Kind, Object, ObjectName},
};
use crate::{Error, Limits, Sandbox, bindings::translator::GuestIndices, plugin::Plugin};

/// A compiled ingress translator.
pub struct Translator(pub(crate) Plugin<GuestIndices>);

impl Translator {
    /// Compiles a component, and checks that it is a translator that starts within `limits`.
    pub fn load(sandbox: &Sandbox, component: &[u8], limits: Limits) -> Result<Self, Error> {
        Plugin::load(sandbox, component, limits).map(Self)
    }

    /// Asks what the translator needs with this configuration, or what is wrong with it.
    pub fn configure(&self, configuration: &Entries) -> Result<Result<Needs, Vec<Fault>>, Error> {
        self.0.call(|translator, store| translator.call_configure(store, configuration))
    }

    /// Asks for the network layer's configuration of one KIngress.
    pub fn translate(&self, input: &Input) -> Result<Result<Output, Failure>, Error> {
        self.0.call(|translator, store| translator.call_translate(store, input))
    }
}
