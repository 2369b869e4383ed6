//! Ingress translators: a KIngress in, the configuration of one network layer out.

/// Makes a [`Translator`] the plugin that this crate builds.
#[doc(inline)]
pub use crate::__export_translator as export;
pub use crate::bindings::ingress::exports::ebb::plugin::translator::{
    Endpoint, Gateway, Input, Kingress, Needs, Output, Path, Protocol, Read, Rule, SecretCopy, Split, Tls, Visibility,
    XdsResource, XdsSecret,
};
use crate::{Entries, Failure, Fault, bindings::ingress::exports::ebb::plugin::translator::Guest};

/// Turns a KIngress into the configuration of one network layer.
pub trait Translator {
    /// Checks the class's config map, and returns every fault, or else what [`translate`](Self::translate) needs to
    /// see.
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>>;

    /// Returns everything that should exist for the KIngress. The host removes what an earlier call returned and
    /// this one does not.
    fn translate(input: &Input) -> Result<Output, Failure>;
}

impl<T: Translator> Guest for T {
    fn configure(configuration: Entries) -> Result<Needs, Vec<Fault>> {
        <T as Translator>::configure(&configuration)
    }

    fn translate(input: Input) -> Result<Output, Failure> {
        <T as Translator>::translate(&input)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_translator {
    ($translator:ty) => {
        $crate::__export!(ingress, Translator, $translator);
    };
}
