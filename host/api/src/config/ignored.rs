//! Knative's settings that mean nothing in ebb. Each is accepted, with a warning that says why.
//!
//! Those that bear on security are refused as well, by the module `unsupported`, unless they are already stored.

use crate::Entries;

struct IgnoredKeys {
    /// Where the keys are written: a config map's name, or [`TEMPLATE`].
    source: &'static str,
    /// Each key with Knative's default, for which there is no warning.
    keys: &'static [(&'static str, &'static str)],
    why: &'static str,
}

/// The annotations of a revision's template.
pub const TEMPLATE: &str = "spec.template.metadata.annotations";

const ONE_HOP: &str = "every request passes the proxy, which is the only hop";
const NO_SIDECAR: &str = "there is no queue-proxy";

const IGNORED: &[IgnoredKeys] = &[
    IgnoredKeys {
        source: "config-autoscaler",
        keys: &[("target-burst-capacity", "211"), ("activator-capacity", "100")],
        why: ONE_HOP,
    },
    IgnoredKeys {
        source: "config-autoscaler",
        keys: &[("scale-to-zero-grace-period", "30s")],
        why: "the last pod goes as soon as the proxies have let go of it; use scale-to-zero-pod-retention-period",
    },
    IgnoredKeys { source: "config-autoscaler", keys: &[("panic-window", "6s")], why: "use panic-window-percentage" },
    IgnoredKeys {
        source: "config-autoscaler",
        keys: &[("tick-interval", "2s")],
        why: "a policy is called every 2 seconds",
    },
    IgnoredKeys {
        source: "config-certmanager",
        keys: &[("systemInternalIssuerRef", "")],
        why: "ebb has a certificate authority of its own",
    },
    IgnoredKeys {
        source: "config-deployment",
        keys: &[
            ("queue-sidecar-image", ""),
            ("queueSidecarImage", ""),
            ("queue-sidecar-token-audiences", ""),
            ("queue-sidecar-rootca", ""),
            ("queue-sidecar-tls-min-version", ""),
            ("queue-sidecar-tls-max-version", ""),
            ("queue-sidecar-tls-cipher-suites", ""),
            ("queue-sidecar-tls-curve-preferences", ""),
        ],
        why: NO_SIDECAR,
    },
    IgnoredKeys {
        source: "config-features",
        keys: &[("queueproxy.mount-podinfo", "disabled"), ("queueproxy.resource-defaults", "disabled")],
        why: NO_SIDECAR,
    },
    IgnoredKeys {
        source: "config-features",
        keys: &[("autodetect-http2", "disabled")],
        why: "name the app's port h2c",
    },
    IgnoredKeys {
        source: "config-features",
        keys: &[("kubernetes.podspec-dryrun", "allowed")],
        why: "a pod that Kubernetes refuses is reported in the Revision's status",
    },
    IgnoredKeys {
        source: "config-features",
        keys: &[("responsive-revision-gc", "enabled")],
        why: "config-gc alone decides which revisions are kept",
    },
    IgnoredKeys {
        source: "config-gc",
        keys: &[("stale-revision-lastpinned-debounce", "5h")],
        why: "a revision is marked when its routing changes, and not again",
    },
    IgnoredKeys {
        source: "config-leader-election",
        keys: &[("lease-duration", "60s"), ("renew-deadline", "40s"), ("retry-period", "10s"), ("buckets", "1")],
        why: "there is one lease, with times of its own",
    },
    IgnoredKeys { source: "config-logging", keys: &[("loglevel.queueproxy", "info")], why: NO_SIDECAR },
    IgnoredKeys {
        source: "config-logging",
        keys: &[
            ("loglevel.hpaautoscaler", "info"),
            ("loglevel.net-istio-controller", "info"),
            ("loglevel.net-contour-controller", "info"),
            ("loglevel.net-kourier-controller", "info"),
            ("loglevel.net-gateway-api-controller", "info"),
        ],
        why: "use loglevel.autoscaler or loglevel.controller",
    },
    IgnoredKeys {
        source: "config-network",
        keys: &[("namespace-wildcard-cert-selector", "")],
        why: "each public host gets a certificate of its own",
    },
    IgnoredKeys {
        source: "config-network",
        keys: &[
            ("enable-mesh-pod-addressability", "false"),
            ("mesh-compatibility-mode", "auto"),
            ("istio.sidecar.includeOutboundIPRanges", "*"),
        ],
        why: "the proxy always connects straight to pods",
    },
    IgnoredKeys {
        source: "config-observability",
        keys: &[("logging.enable-var-log-collection", "false")],
        why: "only what a container prints is logged",
    },
    IgnoredKeys {
        source: "config-observability",
        keys: &[("runtime-profiling", "disabled"), ("runtime-export-interval", "15s"), ("profiling.enable", "false")],
        why: "ebb has no Go runtime",
    },
    IgnoredKeys {
        source: "config-observability",
        keys: &[
            ("metrics.backend-destination", "prometheus"),
            ("metrics.request-metrics-backend-destination", "prometheus"),
        ],
        why: "use metrics-protocol and request-metrics-protocol",
    },
    IgnoredKeys {
        source: TEMPLATE,
        keys: &[("features.knative.dev/http-full-duplex", "enabled")],
        why: "it is always on",
    },
    IgnoredKeys {
        source: "config-tracing",
        keys: &[("backend", "none"), ("zipkin-endpoint", ""), ("stackdriver-project-id", "")],
        why: "traces go out by OTLP; set tracing-protocol in config-observability",
    },
    IgnoredKeys {
        source: TEMPLATE,
        // -1 keeps Knative's activator in the path, as ebb's proxy always is.
        keys: &[
            ("autoscaling.knative.dev/target-burst-capacity", "-1"),
            ("autoscaling.knative.dev/targetBurstCapacity", "-1"),
        ],
        why: ONE_HOP,
    },
    IgnoredKeys {
        source: TEMPLATE,
        keys: &[
            ("queue.sidecar.serving.knative.dev/resource-percentage", ""),
            ("queue.sidecar.serving.knative.dev/resourcePercentage", ""),
            ("features.knative.dev/queueproxy-podinfo", "disabled"),
        ],
        why: NO_SIDECAR,
    },
];

fn find(source: &str, key: &str) -> Option<(&'static str, &'static str)> {
    let mut groups = IGNORED.iter().filter(|group| group.source == source);
    groups.find_map(|group| Some((group.keys.iter().find(|(known, _)| *known == key)?.1, group.why)))
}

pub(super) fn is_listed(source: &str, key: &str) -> bool {
    find(source, key).is_some()
}

/// The keys among `entries` that ask for something that ebb does not do, each with the reason.
pub fn among<'a>(source: &'a str, entries: &'a Entries) -> impl Iterator<Item = (&'a str, &'static str)> {
    entries.iter().filter_map(move |(key, value)| {
        let (default, why) = find(source, key)?;
        (!value.trim().eq_ignore_ascii_case(default)).then_some((key.as_str(), why))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn manual_lists_each() {
        let manual = include_str!("../../../../docs/compatibility.md");
        for (key, _) in super::IGNORED.iter().flat_map(|group| group.keys) {
            assert!(manual.contains(&format!("`{key}`")), "docs/compatibility.md lacks {key}");
        }
    }
}
