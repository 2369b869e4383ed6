use super::{Reader, Resources, rules, rules::Rule};
use crate::quantity;

/// The keys of `config-deployment` for each namespace's shared runner.
#[derive(Clone, Debug, PartialEq)]
pub struct Runner {
    pub resources: Resources,
    pub min_replicas: u32,
    pub max_replicas: u32,
}

/// A resource, and its default request and limit. The limit has room for components and for a compile beside them.
const DEFAULTS: [(&str, &str, Option<&str>); 2] = [("cpu", "100m", None), ("memory", "256Mi", Some("2Gi"))];
const DEFAULT_MAX_REPLICAS: u32 = 10;

const REPLICAS: Rule<u32> =
    Rule("a whole number from 1 to 100", |text| rules::COUNT.parse(text).filter(|count| (1..=100).contains(count)));
const AMOUNT: Rule<String> = Rule("a quantity above zero, such as 250m, 2 or 512Mi", |text| {
    quantity::nanos(text).filter(|amount| *amount > 0).map(|_| text.into())
});

impl Runner {
    /// A default gives way to a setting that it would contradict.
    pub(super) fn read(reader: &Reader) -> Self {
        let mut resources = Resources::default();
        for (name, default_request, default_limit) in DEFAULTS {
            let [request_key, limit_key] = ["request", "limit"].map(|kind| format!("runner-{name}-{kind}"));
            let [request, limit] = [&request_key, &limit_key].map(|key| reader.get(&[key], AMOUNT));
            let (mut request, mut limit, is_set) = (
                request.clone().unwrap_or(default_request.into()),
                limit.clone().or(default_limit.map(Into::into)),
                (request.is_some(), limit.is_some()),
            );
            if let Some(limit) = limit.as_mut().filter(|limit| quantity::nanos(limit) < quantity::nanos(&request)) {
                match is_set {
                    (true, true) => reader.refuse(&[&request_key], format_args!("at most {limit_key}, {limit}")),
                    (true, false) => limit.clone_from(&request),
                    (false, _) => request.clone_from(limit),
                }
            }
            resources.requests.insert(name.into(), request);
            resources.limits.extend(limit.map(|limit| (name.into(), limit)));
        }
        let min_replicas = reader.get(&["runner-min-replicas"], REPLICAS).unwrap_or(1);
        let max_replicas =
            reader.get(&["runner-max-replicas"], REPLICAS).unwrap_or(DEFAULT_MAX_REPLICAS.max(min_replicas));
        if max_replicas < min_replicas {
            reader.refuse(&["runner-max-replicas"], format_args!("at least runner-min-replicas, {min_replicas}"));
        }
        Self { resources, min_replicas, max_replicas: max_replicas.max(min_replicas) }
    }
}
