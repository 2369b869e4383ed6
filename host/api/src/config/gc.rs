use std::time::Duration;

use super::{Reader, rules, rules::Rule};

/// `config-gc`: how long, and how many of, a Configuration's unrouted revisions are kept. `None` is `disabled`.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionGc {
    pub since_created: Option<Duration>,
    pub since_routed: Option<Duration>,
    pub min: usize,
    pub max: Option<usize>,
}

const AGE: Rule<Option<Duration>> =
    Rule("a duration such as 48h, or disabled", |text| or_disabled(text, rules::ANY_DURATION));
const MAX_COUNT: Rule<Option<u32>> = Rule("a whole number, or disabled", |text| or_disabled(text, rules::COUNT));

fn or_disabled<T>(text: &str, rule: Rule<T>) -> Option<Option<T>> {
    if text.eq_ignore_ascii_case("disabled") { Some(None) } else { rule.parse(text).map(Some) }
}

impl RevisionGc {
    pub(super) fn read(reader: &Reader) -> Self {
        const MIN: &[&str] = &["min-non-active-revisions", "stale-revision-minimum-generations"];
        const MAX: &[&str] = &["max-non-active-revisions"];
        let age = |keys, hours| reader.get(keys, AGE).unwrap_or(Some(Duration::from_hours(hours)));
        let config = Self {
            since_created: age(&["retain-since-create-time", "stale-revision-create-delay"], 48),
            since_routed: age(&["retain-since-last-active-time", "stale-revision-timeout"], 15),
            min: reader.get(MIN, rules::COUNT).unwrap_or(20) as usize,
            max: reader.get(MAX, MAX_COUNT).unwrap_or(Some(1000)).map(|max| max as usize),
        };
        if config.max.is_some_and(|max| max < config.min) {
            reader.refuse(MAX, format_args!("disabled or at least {}, which is {}", MIN[0], config.min));
        }
        config
    }
}
