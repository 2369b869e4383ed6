//! Which policies scale a revision and with what parameters, from its own annotations and its Service's.

use jiff::Timestamp;

use crate::{Entries, config::Autoscaler, keys};

pub const PREFIX: &str = "autoscaling.ebb.dev/";
pub const KNATIVE_PREFIX: &str = "autoscaling.knative.dev/";

pub const CLASS: &str = "autoscaling.ebb.dev/class";
pub const SHADOW: &str = "autoscaling.ebb.dev/shadow";
pub const SHADOW_PREFIX: &str = "autoscaling.ebb.dev/shadow.";
/// Until this time the revision's calls are shown in its PodAutoscaler.
pub const RECORD_UNTIL: &str = "autoscaling.ebb.dev/record-until";

/// Knative's names that the host reads. They move to Knative's prefix.
const HOST_NAMES: [&str; 4] = ["class", "initial-scale", "max-scale", "min-scale"];

/// Knative's names that policies read. They get a twin under Knative's prefix.
const SHARED_NAMES: [&str; 10] = [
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

#[derive(Debug, PartialEq)]
pub struct Choice {
    /// The annotations in force, with the class and the bounds under Knative's names.
    pub live: Entries,
    /// The same for the policy that runs beside it.
    pub shadow: Option<Entries>,
    pub record_until: Option<Timestamp>,
}

/// The name of a class's Plugin. A name is its own class too.
pub fn policy_name(class: &str) -> &str {
    let knative = class.strip_suffix(".autoscaling.knative.dev").filter(|name| matches!(*name, "kpa" | "hpa"));
    knative.or(class.strip_suffix(".autoscaling.ebb.dev")).unwrap_or(class)
}

/// The one of Knative's names from which this key differs only in its hyphens. Those in camelCase are spellings too.
pub fn misspelt(key: &str) -> Option<&'static str> {
    let (given, letters) = (key.strip_prefix(KNATIVE_PREFIX)?, |name: &str| name.replace(['-', '_'], ""));
    HOST_NAMES.into_iter().chain(SHARED_NAMES).find(|name| *name != given && letters(name) == letters(given))
}

impl Choice {
    pub fn of(config: &Autoscaler, own: &Entries, service: &Entries) -> Self {
        let mut given: Entries = select(own, keys::is_scaling).collect();
        // Parameters were written for one policy, and another would refuse them.
        let own_class = own.get(CLASS).map_or(config.class_of(own), String::as_str);
        if service.get(CLASS).is_some_and(|class| policy_name(class) != policy_name(own_class)) {
            let is_general = |name: &str| HOST_NAMES.contains(&name) || SHARED_NAMES.contains(&name);
            given.retain(|key, _| key.starts_with(SHADOW) || key.strip_prefix(PREFIX).is_none_or(is_general));
        }
        if service.get(SHADOW).is_some_and(|class| Some(class) != own.get(SHADOW)) {
            given.retain(|key, _| !key.starts_with(SHADOW_PREFIX));
        }
        given.extend(select(service, |key| key.starts_with(PREFIX)));

        let record_until = given.remove(RECORD_UNTIL).and_then(|time| time.parse().ok());
        let shadow_class = given.remove(SHADOW).filter(|class| !class.is_empty());
        let for_shadow: Vec<_> = given.extract_if(.., |key, _| key.starts_with(SHADOW_PREFIX)).collect();
        let live = under_knative_names(given);
        let shadow = shadow_class.map(|class| {
            let own = for_shadow.into_iter().map(|(key, value)| (key.replacen(SHADOW_PREFIX, PREFIX, 1), value));
            let inherited = select(&live, |key| key.starts_with(KNATIVE_PREFIX));
            under_knative_names(inherited.chain(own).chain([(CLASS.into(), class)]).collect())
        });
        Self { live, shadow, record_until }
    }

    /// The key under ebb's prefix from which one of `live`'s, or of `shadow`'s, may have come.
    pub fn spelling(key: &str, is_shadow: bool) -> String {
        match key.strip_prefix(PREFIX).or(key.strip_prefix(KNATIVE_PREFIX)).unwrap_or(key) {
            "class" if is_shadow => SHADOW.into(),
            name => format!("{}{name}", if is_shadow { SHADOW_PREFIX } else { PREFIX }),
        }
    }
}

fn select(entries: &Entries, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = (String, String)> {
    entries.iter().filter(move |(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone()))
}

fn under_knative_names(mut entries: Entries) -> Entries {
    for (key, value) in Vec::from_iter(select(&entries, |key| key.starts_with(PREFIX))) {
        let name = &key[PREFIX.len()..];
        if HOST_NAMES.contains(&name) {
            entries.remove(&key);
        }
        if HOST_NAMES.contains(&name) || SHARED_NAMES.contains(&name) {
            entries.insert(format!("{KNATIVE_PREFIX}{name}"), value);
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    /// From words such as `k/target=1`, in which `k` is Knative's prefix and `e` is ebb's.
    fn entries(words: &str) -> Entries {
        let words = words.replace("k/", KNATIVE_PREFIX).replace(" e/", &format!(" {PREFIX}"));
        words.split_whitespace().filter_map(|word| word.split_once('=')).map(|(a, b)| (a.into(), b.into())).collect()
    }

    #[test]
    fn service_overrides_its_revisions() {
        for (own, service, live, shadow) in [
            ("k/target=5 other=1", " e/target=2 e/max-scale=3", "k/target=2 e/target=2 k/max-scale=3", None),
            ("k/class=a.autoscaling.ebb.dev e/x=1 e/y=1", " e/class=a e/y=2", "k/class=a e/x=1 e/y=2", None),
            ("k/class=a e/x=1 e/min-scale=1", " e/class=kpa", "k/class=kpa k/min-scale=1", None),
            ("k/window=6s e/x=1", " e/shadow=b e/shadow.y=2", "k/window=6s e/x=1", Some("k/window=6s k/class=b e/y=2")),
            (" e/shadow=b e/shadow.y=2", " e/shadow=c", "", Some("k/class=c")),
            (" e/shadow=b e/shadow.y=2", " e/shadow= e/record-until=never", "", None),
        ] {
            let choice = Choice::of(&Config::default().autoscaler, &entries(own), &entries(service));
            assert_eq!((choice.live, choice.shadow), (entries(live), shadow.map(entries)), "{own} under {service}");
        }
    }
}
