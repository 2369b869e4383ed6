//! Decides whether the operator's keys allow a component. Nothing from a source is loaded without an [`Approval`].

use ebb_api::config::{PLUGIN_KEYS, PluginKeys};
use ebb_registry::{Provenance, Refusal};

pub struct Approval {
    keys: PluginKeys,
    /// `None` unless the component is from a registry.
    provenance: Option<Provenance>,
    signers: Vec<String>,
}

impl Approval {
    /// For the component with this digest.
    pub fn new(keys: &PluginKeys, component: &str, provenance: Option<Provenance>) -> Result<Self, Refusal> {
        let signers = match (keys, &provenance) {
            (PluginKeys::Named(_), Some(provenance)) => provenance.signers(component, keys)?,
            _ => Self::unsigned(keys, "ebb knows of no signature for it")?.signers,
        };
        Ok(Self { keys: keys.clone(), provenance, signers })
    }

    /// For a component that can have no signature. `cause` says why not.
    pub fn unsigned(keys: &PluginKeys, cause: &str) -> Result<Self, Refusal> {
        match keys {
            PluginKeys::None => Ok(Self { keys: PluginKeys::None, provenance: None, signers: Vec::new() }),
            PluginKeys::Named(_) => Err(Refusal(format!("{PLUGIN_KEYS} allows only signed plugins, and {cause}"))),
            PluginKeys::Unreadable => Err(Refusal(format!(
                "{PLUGIN_KEYS} is invalid, so no signature can be checked; `ebb doctor` says what to correct"
            ))),
        }
    }

    /// The keys for which it holds.
    pub fn keys(&self) -> &PluginKeys {
        &self.keys
    }

    pub fn provenance(&self) -> Option<&Provenance> {
        self.provenance.as_ref()
    }

    /// Empty if no signature is needed.
    pub fn signers(&self) -> &[String] {
        &self.signers
    }

    pub fn signed_image(&self) -> Option<&str> {
        self.provenance().filter(|_| !self.signers.is_empty()).map(|provenance| provenance.image.as_str())
    }
}
