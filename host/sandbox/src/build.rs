//! Plugins of the `build` world.

pub use crate::bindings::{
    adapter::{Progress, Request, Running},
    types::{Entries, Failure, Fault, Kind, Object, ObjectName},
};
use crate::{Error, Limits, Sandbox, bindings::adapter::GuestIndices, plugin::Plugin};

/// A compiled build adapter.
pub struct Adapter(pub(crate) Plugin<GuestIndices>);

impl Adapter {
    /// Compiles a component, and checks that it is an adapter that starts within `limits`.
    pub fn load(sandbox: &Sandbox, component: &[u8], limits: Limits) -> Result<Self, Error> {
        Plugin::load(sandbox, component, limits).map(Self)
    }

    /// Asks which kinds of build the adapter takes.
    pub fn kinds(&self) -> Result<Vec<Kind>, Error> {
        self.0.call(|adapter, store| adapter.call_kinds(store))
    }

    /// Asks for the objects that run a build, or what is wrong with it.
    pub fn plan(&self, request: &Request) -> Result<Result<Vec<Object>, Vec<Fault>>, Error> {
        self.0.call(|adapter, store| adapter.call_plan(store, request))
    }

    /// Asks how far the build has come.
    pub fn observe(&self, request: &Request, observed: &[Object]) -> Result<Progress, Error> {
        self.0.call(|adapter, store| adapter.call_observe(store, request, observed))
    }
}
