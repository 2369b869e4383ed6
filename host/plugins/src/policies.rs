//! The world `autoscaler`: scaling policies.

mod plugin;

use std::sync::Arc;

use anyhow::{Context, ensure};
use ebb_api::{
    Entries,
    autoscaling::{CLASS, KPA, P95, PREFIX, policy_name},
    config::Autoscaler,
    faults::Path,
    keys,
    plugin::PluginSpec,
};
use ebb_policy::bundled;
use ebb_sandbox::{
    Bundled, Compiled, Limits, Sandbox, World,
    autoscaler::{Needs, Policy, Settings},
};

pub use self::plugin::{Configured, PolicyPlugin};
use crate::{
    lazy::LazyCode,
    registry::{BlockingCheck, Registry, WorldHost},
};

/// Why a placeholder has no code, until its Plugin has been fetched and compiled.
pub const STILL_LOADING: &str = "it is still loading";

pub type Policies = Registry<AutoscalerHost>;

pub struct AutoscalerHost {
    /// The fallback, which no Plugin replaces.
    pub kpa: Arc<Policy>,
    sandbox: Sandbox,
}

impl AutoscalerHost {
    /// Blocks.
    pub fn new(sandbox: Sandbox) -> anyhow::Result<Self> {
        let component = bundled::component(KPA).context("kpa is not bundled")?;
        Ok(Self { kpa: Arc::new(Policy::load(&sandbox.named(KPA), component, Limits::POLICY)?), sandbox })
    }

    /// Reports what the fallback finds wrong with `config-autoscaler`. Blocks.
    pub fn check_fallback(&self, config: &Autoscaler, path: &Path) {
        let settings = ebb_policy::settings(config, &Entries::new(), &Entries::new(), 0);
        for fault in self.kpa.configure(&settings).ok().and_then(Result::err).unwrap_or_default() {
            path.at(fault.key).refuse(fault.message);
        }
    }
}

impl WorldHost for AutoscalerHost {
    type Plugin = PolicyPlugin;

    const WORLD: World = World::Autoscaler;
    const BUNDLED: &[Bundled] = bundled::POLICIES;
    const HAS_METRIC_ENDPOINTS: bool = true;

    fn bundled(&self, bundled: &'static Bundled, spec: &PluginSpec) -> Arc<PolicyPlugin> {
        let (sandbox, limits) = (self.sandbox.clone(), Self::limits(spec));
        let code = if bundled.name == KPA && limits == Limits::POLICY {
            LazyCode::ready(Ok(self.kpa.clone()))
        } else {
            LazyCode::new(move || Policy::load(&sandbox.named(bundled.name), bundled.component, limits).map(Arc::new))
        };
        Arc::new(PolicyPlugin::new(bundled.name, spec, code))
    }

    fn load(&self, name: &str, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<PolicyPlugin> {
        let policy = compiled.policy(Self::limits(spec))?;
        check_configuration(&policy, &spec.configuration)?;
        Ok(PolicyPlugin::new(name, spec, LazyCode::ready(Ok(Arc::new(policy)))))
    }

    /// A bundled policy goes on deciding until its replacement has loaded.
    fn placeholder(&self, name: &str, spec: &PluginSpec, cause: &str) -> Option<PolicyPlugin> {
        let placeholder = || PolicyPlugin::new(name, spec, LazyCode::ready(Err(cause.into())));
        bundled::component(name).is_none().then(placeholder)
    }

    fn check_bundled(&self, bundled: &'static Bundled, configuration: &Entries) -> Option<BlockingCheck> {
        if configuration.is_empty() {
            return None;
        }
        let (sandbox, configuration) = (self.sandbox.clone(), configuration.clone());
        Some(Box::new(move || {
            check_configuration(&Policy::load(&sandbox, bundled.component, Limits::POLICY)?, &configuration)
        }))
    }
}

impl Policies {
    /// Reports what a revision's policy finds wrong with its annotations. `configure` calls the policy.
    pub fn check(
        &self,
        config: &Autoscaler,
        namespace: &str,
        annotations: &Entries,
        limit: u32,
        path: &Path,
        configure: impl FnOnce(&Arc<PolicyPlugin>, Settings) -> Configured,
    ) {
        let class_path = path.at(keys::SCALING_CLASS.preferred());
        let Some(plugin) = self.require(config.class_of(annotations), &class_path) else { return };
        let configured = configure(&plugin, plugin.settings(config, annotations, limit));
        for query in report_faults(&plugin, configured, path, |_| true).iter().flat_map(|needs| &needs.queries) {
            if let Err(error) = plugin.endpoint(query, namespace) {
                class_path.refuse(error);
            }
        }
    }

    /// Reports what the default policy finds wrong with `config-autoscaler`. Blocks.
    pub fn check_default(&self, config: &Autoscaler, path: &Path) {
        if let Some(plugin) = self.require(&config.class, &path.at("pod-autoscaler-class")) {
            let configured = plugin.configure(&plugin.settings(config, &Entries::new(), 0));
            report_faults(&plugin, configured, path, |key| !key.starts_with(PREFIX));
        }
    }

    fn require(&self, class: &str, path: &Path) -> Option<Arc<PolicyPlugin>> {
        let plugin = self.get(policy_name(class));
        if plugin.is_none() {
            let names = Vec::from_iter(self.all().iter().map(|plugin| plugin.name.clone()));
            path.expected(format_args!("a policy of `kubectl get plugins` ({})", names.join(", ")), class);
        }
        plugin
    }
}

fn check_configuration(policy: &Policy, configuration: &Entries) -> anyhow::Result<()> {
    let faults = ebb_policy::check_configuration(policy, configuration)?;
    ensure!(faults.is_empty(), "it refuses its configuration: {}", ebb_policy::describe_faults(&faults));
    Ok(())
}

/// A policy that fails, is busy or has not loaded causes only a warning, since `kpa` can decide in its place.
fn report_faults(
    plugin: &PolicyPlugin,
    configured: Configured,
    path: &Path,
    is_relevant: fn(&str) -> bool,
) -> Option<Needs> {
    match configured {
        Ok(Ok(needs)) => return Some(needs),
        Ok(Err(faults)) => {
            for fault in faults.iter().filter(|fault| is_relevant(&fault.key)) {
                let is_for_latency = fault.key == P95 && fault.message.starts_with("is not a parameter");
                let advice = is_for_latency.then(|| format!("; to replace {}, add {CLASS}: latency", plugin.name));
                path.at(&fault.key).refuse(format_args!("{}{}", fault.message, advice.unwrap_or_default()));
            }
        }
        Err(cause) => path.warn(format_args!("the policy {} has not checked its parameters: {cause}", plugin.name)),
    }
    None
}
