//! Which policies scale a revision and with what parameters, from the revision's annotations and its Service's.

use jiff::Timestamp;

use super::annotations::{
    CLASS, HOST_NAMES, KNATIVE_PREFIX, P95, PREFIX, RECORD_UNTIL, SHADOW, SHADOW_PREFIX, SHARED_NAMES, policy_name,
};
use crate::{Entries, config::Autoscaler, keys};

const LATENCY_CLASS: &str = "latency.autoscaling.ebb.dev";

/// As the default class, these give way to [`P95`]. A third party's policy may have a parameter of that name itself.
const POLICIES_WITHOUT_P95: [&str; 5] = ["hpa", "kpa", "metric", "predictive", "schedule"];

#[derive(Debug, PartialEq)]
pub struct PolicySelection {
    /// The annotations in force, with the class and the bounds under Knative's names.
    pub live: Entries,
    /// The same for the shadow policy, which is called but does not act.
    pub shadow: Option<Entries>,
    pub record_until: Option<Timestamp>,
}

impl PolicySelection {
    pub fn of(config: &Autoscaler, revision: &Entries, service: &Entries) -> Self {
        let mut merged: Entries = select(revision, keys::is_scaling).collect();
        let named = revision.get(CLASS).map(String::as_str).or(keys::SCALING_CLASS.get(revision));
        let may_imply = named.is_none() && POLICIES_WITHOUT_P95.contains(&policy_name(&config.class));
        let implied_by = |annotations: &Entries| (may_imply && annotations.contains_key(P95)).then_some(LATENCY_CLASS);
        if let Some(class) = implied_by(revision).or(implied_by(service)) {
            merged.insert(CLASS.into(), class.into());
        }
        // Parameters were written for one policy, and another would refuse them.
        let revision_class = named.or(implied_by(revision)).unwrap_or(&config.class);
        let service_class = service.get(CLASS).map(String::as_str).or(implied_by(service));
        if service_class.is_some_and(|class| policy_name(class) != policy_name(revision_class)) {
            let is_general = |name: &str| HOST_NAMES.contains(&name) || SHARED_NAMES.contains(&name);
            merged.retain(|key, _| key.starts_with(SHADOW) || key.strip_prefix(PREFIX).is_none_or(is_general));
        }
        if service.get(SHADOW).is_some_and(|class| Some(class) != revision.get(SHADOW)) {
            merged.retain(|key, _| !key.starts_with(SHADOW_PREFIX));
        }
        merged.extend(select(service, |key| key.starts_with(PREFIX)));

        let record_until = merged.remove(RECORD_UNTIL).and_then(|time| time.parse().ok());
        let shadow_class = merged.remove(SHADOW).filter(|class| !class.is_empty());
        let for_shadow: Vec<_> = merged.extract_if(.., |key, _| key.starts_with(SHADOW_PREFIX)).collect();
        let live = under_knative_names(merged);
        let shadow = shadow_class.map(|class| {
            let explicit = for_shadow.into_iter().map(|(key, value)| (key.replacen(SHADOW_PREFIX, PREFIX, 1), value));
            let inherited = select(&live, |key| key.starts_with(KNATIVE_PREFIX));
            under_knative_names(inherited.chain(explicit).chain([(CLASS.into(), class)]).collect())
        });
        Self { live, shadow, record_until }
    }

    /// How a key of `live` or `shadow` is written with ebb's prefix.
    pub fn ebb_key(key: &str, is_shadow: bool) -> String {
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
        for (revision, service, live, shadow) in [
            ("k/target=5 other=1", " e/target=2 e/max-scale=3", "k/target=2 e/target=2 k/max-scale=3", None),
            ("k/class=a.autoscaling.ebb.dev e/x=1 e/y=1", " e/class=a e/y=2", "k/class=a e/x=1 e/y=2", None),
            ("k/class=a e/x=1 e/min-scale=1", " e/class=kpa", "k/class=kpa k/min-scale=1", None),
            ("k/window=6s e/x=1", " e/shadow=b e/shadow.y=2", "k/window=6s e/x=1", Some("k/window=6s k/class=b e/y=2")),
            (" e/shadow=b e/shadow.y=2", " e/shadow=c", "", Some("k/class=c")),
            (" e/shadow=b e/shadow.y=2", " e/shadow= e/record-until=never", "", None),
        ] {
            let selection = PolicySelection::of(&Config::default().autoscaler, &entries(revision), &entries(service));
            assert_eq!(
                (selection.live, selection.shadow),
                (entries(live), shadow.map(entries)),
                "{revision} under {service}"
            );
        }
    }

    #[test]
    fn latency_target_selects_its_policy_unless_a_class_is_named() {
        const SELECTED: &str = "k/class=latency.autoscaling.ebb.dev e/p95=1s";
        for (default, revision, service, live) in [
            ("kpa", " e/p95=1s", "", SELECTED),
            ("kpa", "", " e/p95=1s", SELECTED),
            ("kpa", " e/p95=2s", " e/p95=1s", SELECTED),
            ("predictive.autoscaling.ebb.dev", " e/extra=1", " e/p95=1s", SELECTED),
            ("kpa", " e/p95=1s", " e/class=latency", "k/class=latency e/p95=1s"),
            ("kpa", " e/p95=1s", " e/class=kpa", "k/class=kpa"),
            ("kpa", "k/class=mine", " e/p95=1s", "k/class=mine e/p95=1s"),
            ("kpa", "", " e/class=mine e/p95=1s", "k/class=mine e/p95=1s"),
            ("mine", " e/p95=1s", "", " e/p95=1s"),
        ] {
            let config = Autoscaler { class: default.into(), ..Config::default().autoscaler };
            let selection = PolicySelection::of(&config, &entries(revision), &entries(service));
            assert_eq!(selection.live, entries(live), "{revision} under {service}, by default {default}");
        }
    }
}
