//! The build adapters: the bundled plugins, and those of `Plugin` resources.

mod plan;

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use ebb_api::{Entries, build::Build};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::{
    Bundled, Limits, Sandbox, World,
    build::{
        ObjectName, Progress, Request, {self},
    },
    bundled,
};
use parking_lot::Mutex;
pub use plan::{MAX_OBJECTS, Unplanned, kind_of};

use crate::Callee;

/// In the order in which they are asked, so that a Job compiles no other.
pub static BUNDLED: &[Bundled] = &[bundled!("job"), bundled!("tekton"), bundled!("generic")];

/// The adapter that reads an object which it has not planned.
pub const GENERIC: &str = "generic";

pub struct Adapters {
    sandbox: Sandbox,
    /// By name.
    all: Mutex<BTreeMap<String, Arc<Adapter>>>,
}

pub struct Adapter {
    pub name: String,
    is_third_party: bool,
    configuration: Entries,
    /// A bundled plugin is compiled when it is first needed.
    code: LazyLock<Result<Code, String>, Compile>,
}

type Compile = Box<dyn FnOnce() -> Result<Code, String> + Send>;

struct Code {
    plugin: build::Adapter,
    kinds: Vec<KindName>,
}

impl Adapters {
    pub fn new(sandbox: Sandbox) -> Self {
        let this = Self { sandbox, all: Mutex::default() };
        BUNDLED.iter().for_each(|bundled| this.withdraw(bundled.name));
        this
    }

    pub fn install(&self, adapter: Adapter) {
        self.all.lock().insert(adapter.name.clone(), Arc::new(adapter));
    }

    /// Removes whatever has this name, if no bundled adapter has.
    pub fn use_bundled(&self, name: &str, configuration: &Entries, limits: Limits) {
        let Some(bundled) = BUNDLED.iter().find(|bundled| bundled.name == name) else {
            return drop(self.all.lock().remove(name));
        };
        let sandbox = self.sandbox.clone();
        let load =
            move || build::Adapter::load(&sandbox.named(bundled.name), bundled.component, limits).and_then(Code::new);
        let code = LazyLock::new(Box::new(move || load().map_err(|error| error.to_string())) as Box<_>);
        self.install(Adapter { name: name.into(), is_third_party: false, configuration: configuration.clone(), code });
    }

    pub fn withdraw(&self, name: &str) {
        self.use_bundled(name, &Entries::new(), World::Build.default_limits());
    }

    pub fn named(&self, name: &str) -> Option<Arc<Adapter>> {
        self.all.lock().get(name).cloned()
    }

    /// For [`Self::taking`], which may compile the bundled adapters.
    pub fn callee() -> Callee {
        Callee::bundled("the build adapters")
    }

    /// The first that names the kind, or else the first that takes any. Others come before the bundled. It blocks.
    pub fn taking(&self, kind: &KindName) -> Result<Arc<Adapter>, String> {
        let mut all = Vec::from_iter(self.all.lock().values().cloned());
        all.sort_by_key(|adapter| BUNDLED.iter().position(|bundled| bundled.name == adapter.name));
        let mut fallback = None;
        for adapter in all {
            let kinds = &adapter.code()?.kinds;
            if kinds.contains(kind) {
                return Ok(adapter);
            }
            fallback = fallback.or(kinds.is_empty().then_some(adapter));
        }
        fallback.ok_or_else(|| format!("no build adapter takes a {} of {}", kind.1, kind.0))
    }
}

impl Code {
    fn new(plugin: build::Adapter) -> Result<Self, ebb_sandbox::Error> {
        let kinds = plugin.kinds()?.into_iter().map(|kind| (kind.api_version, kind.kind)).collect();
        Ok(Self { plugin, kinds })
    }
}

impl Adapter {
    /// Blocks.
    pub fn new(name: &str, configuration: &Entries, plugin: build::Adapter) -> Result<Self, ebb_sandbox::Error> {
        let code = Code::new(plugin)?;
        Ok(Self {
            name: name.into(),
            is_third_party: true,
            configuration: configuration.clone(),
            code: LazyLock::new(Box::new(|| Ok(code))),
        })
    }

    pub fn callee(&self) -> Callee {
        Callee { name: self.name.clone(), is_third_party: self.is_third_party }
    }

    pub fn request(&self, namespace: &str, name: &str, build: &Build, image: &str) -> Request {
        Request {
            name: ObjectName { namespace: namespace.into(), name: name.into() },
            build: serde_json::json!(build).to_string(),
            image: image.into(),
            configuration: self.configuration.clone().into_iter().collect(),
        }
    }

    /// Blocks.
    pub fn observe(&self, request: &Request, observed: &[String]) -> Result<Progress, String> {
        self.code()?.plugin.observe(request, observed).map_err(|error| self.failed(error))
    }

    fn code(&self) -> Result<&Code, String> {
        self.code.as_ref().map_err(|error| self.failed(error))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> String {
        format!("the build adapter {} failed: {cause}", self.name)
    }
}
