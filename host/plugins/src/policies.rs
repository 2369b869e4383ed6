//! The scaling policies, by name: the bundled ones, and those of `Plugin` resources.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use anyhow::Context;
use ebb_api::{
    Entries,
    autoscaling::{KPA, PREFIX, policy_name},
    config::Autoscaler,
    faults::Path,
    keys,
    plugin::{MetricEndpoint, PluginSpec},
};
use ebb_policy::bundled;
use ebb_sandbox::{
    Limits, Sandbox,
    autoscaler::{Fault, Needs, Policy, Query, Settings},
};
use parking_lot::RwLock;

use crate::Callee;

/// Why a Plugin has no policy, until it has been fetched and compiled.
pub const STILL_LOADING: &str = "it is still loading";

/// A tenant chooses the parameters, and with long ones even a bundled policy can use up its time.
const MAX_QUICK_BYTES: usize = 4 << 10;

type Code = Result<Arc<Policy>, String>;

/// What a policy says to some settings, or why it says nothing.
pub type Configured = Result<Result<Needs, Vec<Fault>>, String>;

pub struct Policies {
    /// The fallback, which no Plugin replaces.
    pub kpa: Arc<Policy>,
    sandbox: Sandbox,
    offers: RwLock<BTreeMap<String, Arc<PolicyPlugin>>>,
}

/// A policy as the operator offers it.
pub struct PolicyPlugin {
    pub name: String,
    configuration: Entries,
    endpoints: Vec<MetricEndpoint>,
    /// A bundled policy is compiled when it is first needed.
    code: LazyLock<Code, Box<dyn FnOnce() -> Code + Send>>,
    is_bundled: bool,
}

impl Policies {
    /// Blocks.
    pub fn new(sandbox: Sandbox) -> anyhow::Result<Self> {
        let kpa =
            Policy::load(&sandbox.named(KPA), bundled::component(KPA).context("kpa is not bundled")?, Limits::POLICY)?;
        let policies = Self { kpa: Arc::new(kpa), sandbox, offers: RwLock::default() };
        bundled::POLICIES.iter().for_each(|policy| policies.withdraw(policy.name));
        Ok(policies)
    }

    pub fn get(&self, name: &str) -> Option<Arc<PolicyPlugin>> {
        self.offers.read().get(name).cloned()
    }

    pub fn offer(&self, name: &str, spec: &PluginSpec, code: Code) {
        self.insert(name, spec, false, Box::new(|| code));
    }

    /// Offers the bundled policy of this name, if there is one, and otherwise none.
    pub fn offer_bundled(&self, name: &str, spec: &PluginSpec, limits: Limits) {
        let Some(component) = bundled::component(name) else { return drop(self.offers.write().remove(name)) };
        let (sandbox, known) =
            (self.sandbox.clone(), (name == KPA && limits == Limits::POLICY).then(|| self.kpa.clone()));
        let own = name.to_owned();
        let load = move || {
            Policy::load(&sandbox.named(&own), component, limits).map(Arc::new).map_err(|error| error.to_string())
        };
        self.insert(name, spec, true, Box::new(|| known.map_or_else(load, Ok)));
    }

    pub fn withdraw(&self, name: &str) {
        self.offer_bundled(name, &PluginSpec::default(), Limits::POLICY);
    }

    fn insert(&self, name: &str, spec: &PluginSpec, is_bundled: bool, code: Box<dyn FnOnce() -> Code + Send>) {
        let (configuration, endpoints) = (spec.configuration.clone(), spec.metric_endpoints.clone());
        let offer = PolicyPlugin { name: name.into(), configuration, endpoints, code: LazyLock::new(code), is_bundled };
        self.offers.write().insert(name.into(), Arc::new(offer));
    }

    /// Reports what a revision's policy finds wrong with its annotations. `configure` asks the policy.
    pub fn check(
        &self,
        config: &Autoscaler,
        namespace: &str,
        annotations: &Entries,
        limit: u32,
        path: &Path,
        configure: impl FnOnce(&Arc<PolicyPlugin>, Settings) -> Configured,
    ) {
        let class_key = keys::SCALING_CLASS.preferred();
        let Some(offer) = self.require(config.class_of(annotations), &path.at(class_key)) else { return };
        let needs = offer.report(configure(&offer, offer.settings(config, annotations, limit)), path, |_| true);
        for error in
            needs.iter().flat_map(|needs| &needs.queries).filter_map(|query| offer.endpoint(query, namespace).err())
        {
            path.at(class_key).refuse(error);
        }
    }

    /// Reports what the fallback finds wrong with `config-autoscaler`.
    pub fn check_fallback(&self, config: &Autoscaler, path: &Path) {
        let settings = ebb_policy::settings(config, &Entries::new(), &Entries::new(), 0);
        for fault in self.kpa.configure(&settings).ok().and_then(Result::err).unwrap_or_default() {
            path.at(fault.key).refuse(fault.message);
        }
    }

    /// The same for the default policy. Blocks.
    pub fn check_default(&self, config: &Autoscaler, path: &Path) {
        if let Some(offer) = self.require(&config.class, &path.at("pod-autoscaler-class")) {
            offer.report(offer.configure(&offer.settings(config, &Entries::new(), 0)), path, |key| {
                !key.starts_with(PREFIX)
            });
        }
    }

    fn require(&self, class: &str, path: &Path) -> Option<Arc<PolicyPlugin>> {
        let offer = self.get(policy_name(class));
        if offer.is_none() {
            let names = Vec::from_iter(self.offers.read().keys().cloned());
            path.expected(format_args!("a policy of `kubectl get plugins` ({})", names.join(", ")), class);
        }
        offer
    }
}

impl PolicyPlugin {
    /// May block, to compile.
    pub fn policy(&self) -> Result<&Arc<Policy>, &str> {
        self.code.as_ref().map_err(String::as_str)
    }

    /// Whether a call with these parameters is sure to take only microseconds.
    pub fn is_quick<'a>(&self, parameters: impl IntoIterator<Item = (&'a String, &'a String)>) -> bool {
        let parameters = parameters.into_iter().filter(|(key, _)| keys::is_scaling(key));
        let bytes: usize = parameters.map(|(key, value)| key.len() + value.len()).sum();
        self.is_bundled && LazyLock::get(&self.code).is_some() && bytes <= MAX_QUICK_BYTES
    }

    pub fn callee(&self) -> Callee {
        Callee { name: self.name.clone(), is_third_party: !self.is_bundled }
    }

    /// Blocks.
    pub fn configure(&self, settings: &Settings) -> Configured {
        self.policy()?.configure(settings).map_err(|error| error.to_string())
    }

    pub fn settings(&self, config: &Autoscaler, annotations: &Entries, concurrency_limit: u32) -> Settings {
        ebb_policy::settings(config, &self.configuration, annotations, concurrency_limit)
    }

    /// Where a query may go, for a revision in this namespace.
    pub fn endpoint(&self, query: &Query, namespace: &str) -> anyhow::Result<&MetricEndpoint> {
        let is_open =
            |to: &&MetricEndpoint| to.namespaces.is_empty() || to.namespaces.iter().any(|one| one == namespace);
        self.endpoints.iter().filter(is_open).find(|endpoint| endpoint.name == query.endpoint).with_context(|| {
            format!(
                "the metric endpoint {:?} is not open to the namespace {namespace}; an operator lists it in \
                 spec.metricEndpoints of the Plugin {}",
                query.endpoint, self.name
            )
        })
    }

    /// A policy that fails here, is busy or has not loaded blocks no deployment, since `kpa` stands in.
    fn report(&self, answer: Configured, path: &Path, is_relevant: fn(&str) -> bool) -> Option<Needs> {
        let refuse = |faults: Vec<Fault>| {
            faults
                .iter()
                .filter(|fault| is_relevant(&fault.key))
                .for_each(|fault| path.at(&fault.key).refuse(&fault.message));
        };
        let warn =
            |cause: String| path.warn(format_args!("the policy {} has not checked its parameters: {cause}", self.name));
        answer.map_err(warn).ok()?.map_err(refuse).ok()
    }
}
