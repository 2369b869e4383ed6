//! One policy, with the operator's settings for it.

use std::sync::Arc;

use anyhow::Context;
use ebb_api::{
    Entries,
    config::Autoscaler,
    keys,
    plugin::{MetricEndpoint, PluginSpec},
};
use ebb_sandbox::autoscaler::{Fault, Needs, Policy, Query, Settings};

use crate::{calls::Callee, lazy::LazyCode};

/// A tenant chooses the parameters, and with long ones even a bundled policy can use up its time.
const MAX_QUICK_BYTES: usize = 4 << 10;

/// What a policy needs with some settings, or what is wrong with them. The outer error says why it gave no answer.
pub type Configured = Result<Result<Needs, Vec<Fault>>, String>;

pub struct PolicyPlugin {
    pub name: String,
    configuration: Entries,
    endpoints: Vec<MetricEndpoint>,
    code: LazyCode<Arc<Policy>>,
    is_bundled: bool,
}

impl PolicyPlugin {
    pub(crate) fn new(name: &str, spec: &PluginSpec, code: LazyCode<Arc<Policy>>) -> Self {
        let (configuration, endpoints) = (spec.configuration.clone(), spec.metric_endpoints.clone());
        Self { name: name.into(), configuration, endpoints, code, is_bundled: spec.source.is_none() }
    }

    /// May block, to compile.
    pub fn policy(&self) -> Result<&Arc<Policy>, &str> {
        self.code.get()
    }

    /// Whether a call with these parameters is sure to take only microseconds.
    pub fn is_quick<'a>(&self, parameters: impl IntoIterator<Item = (&'a String, &'a String)>) -> bool {
        let parameters = parameters.into_iter().filter(|(key, _)| keys::is_scaling(key));
        let bytes: usize = parameters.map(|(key, value)| key.len() + value.len()).sum();
        self.is_bundled && self.code.is_loaded() && bytes <= MAX_QUICK_BYTES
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
}
