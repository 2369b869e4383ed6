use std::collections::BTreeMap;

use super::Reader;

const ON_BY_DEFAULT: [&str; 2] = ["multi-container", "kubernetes.podspec-volumes-emptydir"];

/// `config-features`: the parts of a pod spec that templates may use.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    flags: BTreeMap<String, bool>,
    pub secure_defaults: SecureDefaults,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecureDefaults {
    Disabled,
    AllowRoot,
    Enabled,
}

impl Features {
    pub(super) fn read(reader: &Reader) -> Self {
        let mut features = Self { flags: BTreeMap::new(), secure_defaults: SecureDefaults::Disabled };
        for (key, value) in reader.entries.iter().filter(|(key, _)| *key != "_example") {
            match (key.as_str(), value.trim().to_ascii_lowercase().as_str()) {
                ("secure-pod-defaults", "enabled") => features.secure_defaults = SecureDefaults::Enabled,
                ("secure-pod-defaults", "allowrootbounded") => features.secure_defaults = SecureDefaults::AllowRoot,
                (_, state @ ("enabled" | "allowed" | "disabled")) => {
                    features.flags.insert(key.clone(), state != "disabled");
                }
                _ => reader.refuse(&[key], "enabled, allowed or disabled"),
            }
        }
        features
    }

    pub fn allows(&self, flag: &str) -> bool {
        self.flags.get(flag).copied().unwrap_or_else(|| ON_BY_DEFAULT.contains(&flag))
    }
}
