use std::collections::BTreeMap;

use super::{Reader, rules::Rule};

const ON_BY_DEFAULT: [&str; 2] = ["multi-container", "kubernetes.podspec-volumes-emptydir"];

const OFF_BY_DEFAULT: [&str; 26] = [
    "kubernetes.containerspec-addcapabilities",
    "kubernetes.podspec-affinity",
    "kubernetes.podspec-dnsconfig",
    "kubernetes.podspec-dnspolicy",
    "kubernetes.podspec-fieldref",
    "kubernetes.podspec-hostaliases",
    "kubernetes.podspec-hostipc",
    "kubernetes.podspec-hostnetwork",
    "kubernetes.podspec-hostpid",
    "kubernetes.podspec-init-containers",
    "kubernetes.podspec-nodeselector",
    "kubernetes.podspec-persistent-volume-claim",
    "kubernetes.podspec-persistent-volume-write",
    "kubernetes.podspec-priorityclassname",
    "kubernetes.podspec-runtimeclassname",
    "kubernetes.podspec-schedulername",
    "kubernetes.podspec-securitycontext",
    "kubernetes.podspec-shareprocessnamespace",
    "kubernetes.podspec-tolerations",
    "kubernetes.podspec-topologyspreadconstraints",
    "kubernetes.podspec-volumes-csi",
    "kubernetes.podspec-volumes-ephemeral",
    "kubernetes.podspec-volumes-hostpath",
    "kubernetes.podspec-volumes-image",
    "kubernetes.podspec-volumes-mount-propagation",
    "multi-container-probing",
];

/// `config-features`: the parts of a pod spec that templates may use, and optional behaviour.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    flags: BTreeMap<&'static str, bool>,
    pub secure_defaults: SecureDefaults,
    /// Whether the header `Knative-Serving-Tag` chooses a tagged revision.
    pub routes_by_tag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecureDefaults {
    Disabled,
    AllowRoot,
    Enabled,
}

#[derive(PartialEq)]
enum Flag {
    Enabled,
    /// Permits what a manifest asks for, and turns nothing on.
    Allowed,
    Disabled,
}

const FLAG: Rule<Flag> = Rule("enabled, allowed or disabled", |text| match text.to_ascii_lowercase().as_str() {
    "enabled" => Some(Flag::Enabled),
    "allowed" => Some(Flag::Allowed),
    "disabled" => Some(Flag::Disabled),
    _ => None,
});

const SECURE: Rule<SecureDefaults> =
    Rule("enabled, AllowRootBounded or disabled", |text| match text.to_ascii_lowercase().as_str() {
        "enabled" => Some(SecureDefaults::Enabled),
        "allowrootbounded" => Some(SecureDefaults::AllowRoot),
        "allowed" | "disabled" => Some(SecureDefaults::Disabled),
        _ => None,
    });

impl Features {
    pub(super) fn read(reader: &Reader) -> Self {
        let flag = |name, default| (name, reader.get(&[name], FLAG).map_or(default, |flag| flag != Flag::Disabled));
        let (on, off) = (ON_BY_DEFAULT.map(|name| flag(name, true)), OFF_BY_DEFAULT.map(|name| flag(name, false)));
        Self {
            flags: on.into_iter().chain(off).collect(),
            secure_defaults: reader.get(&["secure-pod-defaults"], SECURE).unwrap_or(SecureDefaults::Disabled),
            routes_by_tag: reader.get(&["tag-header-based-routing"], FLAG) == Some(Flag::Enabled),
        }
    }

    pub fn allows(&self, flag: &str) -> bool {
        self.flags.get(flag) == Some(&true)
    }
}
