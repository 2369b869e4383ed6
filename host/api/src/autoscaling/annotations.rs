//! The names of the scaling annotations and classes.

pub const KPA: &str = "kpa";
pub const KPA_CLASS: &str = "kpa.autoscaling.knative.dev";

pub const PREFIX: &str = "autoscaling.ebb.dev/";
pub const KNATIVE_PREFIX: &str = "autoscaling.knative.dev/";

pub const CLASS: &str = "autoscaling.ebb.dev/class";
/// The target of the policy `latency`, which it also selects if no class is named.
pub const P95: &str = "autoscaling.ebb.dev/p95";
pub const SHADOW: &str = "autoscaling.ebb.dev/shadow";
pub const SHADOW_PREFIX: &str = "autoscaling.ebb.dev/shadow.";
/// Until this time the calls to the revision's policy are shown in its PodAutoscaler.
pub const RECORD_UNTIL: &str = "autoscaling.ebb.dev/record-until";

/// Knative's settings that ebb itself reads. If written with ebb's prefix, they are moved to Knative's.
pub const HOST_NAMES: [&str; 4] = ["class", "initial-scale", "max-scale", "min-scale"];

/// Knative's settings that policies read. If written with ebb's prefix, they are copied to Knative's.
pub const SHARED_NAMES: [&str; 10] = [
    "activation-scale",
    "metric",
    "metric-aggregation-algorithm",
    "panic-threshold-percentage",
    "panic-window-percentage",
    "scale-down-delay",
    "scale-to-zero-pod-retention-period",
    "target",
    "target-utilization-percentage",
    "window",
];

/// The name of a class's Plugin. That name is also accepted as the class.
pub fn policy_name(class: &str) -> &str {
    let knative = class.strip_suffix(".autoscaling.knative.dev").filter(|name| matches!(*name, "kpa" | "hpa"));
    knative.or(class.strip_suffix(".autoscaling.ebb.dev")).unwrap_or(class)
}

/// The setting of Knative's from which this key differs only in hyphens and underscores. The comparison keeps case,
/// because `minScale` and the like are valid.
pub fn correct_spelling(key: &str) -> Option<&'static str> {
    let (given, letters) = (key.strip_prefix(KNATIVE_PREFIX)?, |name: &str| name.replace(['-', '_'], ""));
    HOST_NAMES.into_iter().chain(SHARED_NAMES).find(|name| *name != given && letters(name) == letters(given))
}
