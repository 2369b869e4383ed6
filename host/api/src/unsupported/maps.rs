//! Keys of the config maps.

use super::refusal::{Platform, Refusal};
use crate::{
    Entries,
    config::{Config, Issuer, LOCAL_ISSUER},
};

struct RefusedKeys {
    map: &'static str,
    keys: &'static [&'static str],
    why: &'static str,
}

const EVERYWHERE: &[RefusedKeys] = &[
    RefusedKeys {
        map: "config-certmanager",
        keys: &["systemInternalIssuerRef"],
        why: "ebb's own authority issues the certificates of system-internal-tls; remove the key",
    },
    RefusedKeys {
        map: "config-deployment",
        keys: &["queue-sidecar-token-audiences"],
        why: "there is no queue-proxy; remove the key, and give the app a projected serviceAccountToken volume",
    },
    RefusedKeys {
        map: "config-deployment",
        keys: &["queue-sidecar-rootca"],
        why: "there is no queue-proxy, and the helper trusts only ebb's own authority; remove the key",
    },
    RefusedKeys {
        map: "config-deployment",
        keys: &[
            "queue-sidecar-tls-min-version",
            "queue-sidecar-tls-max-version",
            "queue-sidecar-tls-cipher-suites",
            "queue-sidecar-tls-curve-preferences",
        ],
        why: "there is no queue-proxy, and the helper's TLS has no settings; remove the key",
    },
    RefusedKeys {
        map: "config-kourier",
        keys: &["cluster-cert-secret"],
        why: "the proxy serves cluster-local hosts; remove the key, and set cluster-local-domain-tls in config-network",
    },
    RefusedKeys {
        map: "config-network",
        keys: &["namespace-wildcard-cert-selector"],
        why: "ebb asks for no wildcard certificates; remove the key, and each public host gets its own",
    },
    RefusedKeys {
        map: "config-network",
        keys: &[
            "dataplane-trust",
            "controlplane-trust",
            "activator-ca",
            "activator-san",
            "queue-proxy-ca",
            "queue-proxy-san",
        ],
        why: "Knative has dropped this key too; remove it, and set system-internal-tls",
    },
];

const STANDALONE: &[RefusedKeys] = &[
    RefusedKeys {
        map: "config-network",
        keys: &["system-internal-tls", "internal-encryption"],
        why: "under `ebb up` no request to a pod leaves the machine, and none is encrypted; remove the key",
    },
    RefusedKeys {
        map: "config-network",
        keys: &["cluster-local-domain-tls"],
        why: "`ebb up` has no cert-manager, and no cluster-local request leaves the machine; remove the key",
    },
    RefusedKeys {
        map: "config-network",
        keys: &["external-domain-tls", "auto-tls", "autoTLS"],
        why: "`ebb up` has no cert-manager; remove the key, and give a DomainMapping a certificate in spec.tls",
    },
    RefusedKeys {
        map: "config-kourier",
        keys: &["extauthz-host"],
        why: "`ebb up` has no gateway that could ask for authorization; remove the key",
    },
    RefusedKeys {
        map: "config-deployment",
        keys: &["runtime-class-name"],
        why: "`ebb up` uses the container engine's default runtime; remove the key, and choose the runtime there",
    },
];

/// A key that nothing reads is taken for a misspelt security setting if it has one of these.
const SECURITY_WORDS: [&str; 8] = ["auth", "cert", "cipher", "encrypt", "issuer", "secur", "tls", "trust"];

/// The keys with one of those words that Kourier's plugin reads.
const KOURIER_KEYS: [&str; 11] = [
    "certs-secret-name",
    "certs-secret-namespace",
    "cipher-suites",
    "extauthz-failure-mode-allow",
    "extauthz-host",
    "extauthz-max-request-body-bytes",
    "extauthz-pack-as-bytes",
    "extauthz-path-prefix",
    "extauthz-protocol",
    "extauthz-timeout",
    "trusted-hops-count",
];

/// `path` is where the entries are written.
pub fn in_map(name: &str, data: &Entries, path: &str, platform: Platform) -> Vec<Refusal> {
    let groups = || EVERYWHERE.iter().chain(STANDALONE.iter().filter(|_| platform == Platform::Standalone));
    let unknown = Config::unknown_keys(name, data);
    let why = |key: &str, value: &str| {
        if let Some(group) = groups().find(|group| group.map == name && group.keys.contains(&key)) {
            return Some(group.why);
        }
        let is_unknown = match name {
            "config-certmanager" if key == LOCAL_ISSUER => {
                let why = "ebb cannot read it; write YAML such as {kind: ClusterIssuer, name: internal}";
                return Issuer::parse(value).is_none().then_some(why);
            }
            "config-contour" => key != "default-tls-secret",
            "config-kourier" => !KOURIER_KEYS.contains(&key),
            "config-certmanager" | "config-deployment" | "config-features" | "config-network" => unknown.contains(&key),
            _ => false,
        };
        let key = key.to_lowercase();
        (is_unknown && SECURITY_WORDS.iter().any(|word| key.contains(word)))
            .then_some("ebb does not know this key; correct its spelling, or remove it")
    };
    let turned_on = data.iter().filter(|(_, value)| !is_off(value));
    let refusal = |(key, value): (&String, &String)| {
        Some(Refusal::new(format!("{path}[{key}]"), value.as_str(), why(key, value)?))
    };
    turned_on.filter_map(refusal).collect()
}

pub(super) fn is_off(value: &str) -> bool {
    ["", "false", "disabled"].iter().any(|off| value.trim().eq_ignore_ascii_case(off))
}

#[cfg(test)]
mod tests {
    #[test]
    fn manual_lists_each() {
        let manual = include_str!("../../../../docs/compatibility.md");
        for key in super::EVERYWHERE.iter().chain(super::STANDALONE).flat_map(|group| group.keys) {
            assert!(manual.contains(&format!("`{key}`")), "docs/compatibility.md lacks {key}");
        }
    }
}
