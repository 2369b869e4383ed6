//! Fits a runner's requests and limits to its namespace's LimitRanges and ResourceQuotas.

use std::collections::BTreeMap;

use anyhow::Context;
use ebb_api::{config::Resources, names, pod::replica_failure, quantity};
use ebb_kube::{Cluster, Key};
use futures::future::try_join;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{LimitRange, LimitRangeItem, ResourceQuota},
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Api, ResourceExt, api::ListParams};
use serde::{Deserialize, Serialize};

/// On the Deployment: [`Fitted`], as JSON. So the pods do not restart when a quota changes.
pub const FITTED: &str = "ebb.dev/runner-resources";

/// A runner takes at most one part in this many of a quota. An upgrade needs room for two, and other pods need the rest.
const QUOTA_PARTS: u128 = 4;

/// Amounts are in billionths.
const ONE: u128 = 1_000_000_000;

struct Resource {
    name: &'static str,
    /// The smallest amount that is written, and its suffix.
    unit: (u128, &'static str),
    /// Where a quota demands a limit and no setting gives one.
    limit_under_quota: u128,
    /// A quota lowers the limit no further. With less memory, a large component cannot be compiled.
    least_limit: u128,
}

const RESOURCES: [Resource; 3] = [
    Resource { name: "cpu", unit: (ONE / 1000, "m"), limit_under_quota: 2 * ONE, least_limit: ONE / 4 },
    Resource { name: "memory", unit: (ONE, ""), limit_under_quota: (2 << 30) * ONE, least_limit: (768 << 20) * ONE },
    // The compiled code counts, and the kubelet evicts a pod that is past this limit with no time to drain.
    Resource {
        name: "ephemeral-storage",
        unit: (ONE, ""),
        limit_under_quota: (20 << 30) * ONE,
        least_limit: (2 << 30) * ONE,
    },
];

#[derive(Serialize, Deserialize)]
pub struct Fitted {
    pub resources: Resources,
    /// A hash of the settings and the image. A change to one of those replaces the pods anyway.
    made_for: String,
}

/// Asks the API only for pods that are to be made anew, and for those that are refused.
pub async fn find(
    cluster: &Cluster,
    key: &Key,
    settings: &Resources,
    found: Option<&Deployment>,
) -> anyhow::Result<Fitted> {
    let made_for = names::hash(serde_json::to_vec(&(settings, &cluster.environment.helper_image))?);
    let stored = found.filter(|found| replica_failure(found).is_none()).and_then(|it| it.annotations().get(FITTED));
    let stored = stored.and_then(|text| serde_json::from_str::<Fitted>(text).ok());
    if let Some(stored) = stored.filter(|stored| stored.made_for == made_for) {
        return Ok(stored);
    }
    let (client, all) = (&cluster.client, ListParams::default());
    let quotas = Api::<ResourceQuota>::namespaced(client.clone(), &key.namespace);
    let ranges = Api::<LimitRange>::namespaced(client.clone(), &key.namespace);
    let listed = try_join(quotas.list(&all), ranges.list(&all)).await;
    let (quotas, ranges) = listed.context("cannot list the ResourceQuotas and LimitRanges")?;
    Ok(Fitted { resources: fit(settings, &quotas.items, &ranges.items), made_for })
}

fn fit(settings: &Resources, quotas: &[ResourceQuota], ranges: &[LimitRange]) -> Resources {
    let rules = ranges.iter().filter_map(|range| range.spec.as_ref()).flat_map(|spec| &spec.limits);
    let rules = Vec::from_iter(rules.filter(|rule| matches!(&*rule.type_, "Container" | "Pod")));
    let mut fitted = Resources::default();
    for Resource { name, unit: (unit, suffix), limit_under_quota, least_limit } in RESOURCES {
        let amount =
            |amounts: &Option<BTreeMap<String, Quantity>>, key: &str| quantity::nanos(&amounts.as_ref()?.get(key)?.0);
        let quota = |key: &str| {
            quotas.iter().filter(|it| counts_runner(it)).filter_map(|it| amount(&it.spec.as_ref()?.hard, key)).min()
        };
        let of_rules = |field: fn(&LimitRangeItem) -> &Option<BTreeMap<String, Quantity>>| {
            rules.iter().filter_map(move |rule| amount(field(rule), name))
        };
        let (min, max) = (of_rules(|rule| &rule.min).max().unwrap_or(0), of_rules(|rule| &rule.max).min());
        let ratio = of_rules(|rule| &rule.max_limit_request_ratio).min().filter(|ratio| *ratio > 0);
        let request_quota = lower(quota(name), quota(&format!("requests.{name}"))).map(|hard| hard / QUOTA_PARTS);
        let limit_quota = quota(&format!("limits.{name}")).map(|hard| (hard / QUOTA_PARTS).max(least_limit).min(hard));

        let [set_request, set_limit] =
            [&settings.requests, &settings.limits].map(|it| it.get(name).and_then(|it| quantity::nanos(it)));
        let request = set_request.unwrap_or(unit);
        // A LimitRange would fill in its default, which may be below the request.
        let needs_limit = limit_quota.or(max).or(ratio).or(of_rules(|rule| &rule.default).min()).is_some();
        if set_request.or(set_limit).or(request_quota).is_none() && !needs_limit && min == 0 {
            continue;
        }
        let limit = set_limit.or(needs_limit.then_some(limit_under_quota.max(request)));
        let limit = limit.and_then(|limit| lower(lower(Some(limit), limit_quota).max(Some(min)), max));
        let for_ratio = limit.zip(ratio).map_or(0, |(limit, ratio)| limit.saturating_mul(ONE).div_ceil(ratio));
        let request = request.min(request_quota.unwrap_or(request)).max(min).max(for_ratio).div_ceil(unit).max(1);

        let limit = limit.map(|limit| (limit / unit).max(1));
        let write = |units: u128| (name.to_owned(), format!("{units}{suffix}"));
        fitted.requests.extend([write(request.min(limit.unwrap_or(request)))]);
        fitted.limits.extend(limit.map(write));
    }
    fitted
}

/// A runner has no deadline and no priority class, and is not best-effort.
fn counts_runner(quota: &ResourceQuota) -> bool {
    let Some(spec) = &quota.spec else { return false };
    let applies = |scope: &str| matches!(scope, "NotTerminating" | "NotBestEffort");
    let mut selected = spec.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    spec.scopes.iter().flatten().all(|scope| applies(scope))
        && selected.all(|it| applies(&it.scope_name) || matches!(&*it.operator, "NotIn" | "DoesNotExist"))
}

fn lower(one: Option<u128>, other: Option<u128>) -> Option<u128> {
    one.into_iter().chain(other).min()
}

#[cfg(test)]
mod tests {
    use ebb_api::config::Config;
    use serde_json::{from_value, json};

    use super::*;
    use crate::testing::yaml;

    #[test]
    fn defaults_fit_the_namespace() {
        let settings = Config::default().deployment.runner.resources;
        // The request and the limit of cpu, and then of memory.
        for (quota, rule, expected) in [
            ("{}", "{}", "100m - 256Mi 2Gi"),
            ("{hard: {pods: '5'}}", "{}", "100m - 256Mi 2Gi"),
            ("{hard: {limits.cpu: '100', limits.memory: 100Gi}}", "{}", "100m 2 256Mi 2Gi"),
            ("{hard: {limits.cpu: '2', limits.memory: 4Gi}}", "{}", "100m 500m 256Mi 1Gi"),
            ("{hard: {limits.memory: 2Gi}}", "{}", "100m - 256Mi 768Mi"),
            ("{hard: {limits.memory: 200Mi}}", "{}", "100m - 200Mi 200Mi"),
            ("{hard: {cpu: 200m, requests.memory: 512Mi}}", "{}", "50m - 128Mi 2Gi"),
            ("{hard: {limits.memory: 1Gi}, scopes: [Terminating]}", "{}", "100m - 256Mi 2Gi"),
            ("{}", "{max: {cpu: '1', memory: 1Gi}}", "100m 1 256Mi 1Gi"),
            ("{}", "{type: Pod, max: {cpu: 50m}}", "50m 50m 256Mi 2Gi"),
            ("{}", "{min: {cpu: 500m, memory: 3Gi}}", "500m - 3Gi 3Gi"),
            ("{}", "{default: {cpu: 50m, memory: 64Mi}}", "100m 2 256Mi 2Gi"),
            ("{}", "{maxLimitRequestRatio: {cpu: '3', memory: '2'}}", "667m 2 1Gi 2Gi"),
            ("{}", "{type: PersistentVolumeClaim, max: {memory: 1Mi}}", "100m - 256Mi 2Gi"),
        ] {
            let mut item = json!({"type": "Container"});
            json_patch::merge(&mut item, &yaml(rule));
            let (quotas, ranges) = (json!([{"spec": yaml(quota)}]), json!([{"spec": {"limits": [item]}}]));
            let fitted = fit(&settings, &from_value::<Vec<_>>(quotas).unwrap(), &from_value::<Vec<_>>(ranges).unwrap());
            let found =
                ["cpu", "memory"].into_iter().flat_map(|name| [fitted.requests.get(name), fitted.limits.get(name)]);
            let is_expected = found.map(|it| quantity::nanos(it?)).eq(expected.split(' ').map(quantity::nanos));
            assert!(is_expected, "{quota} {rule}: {fitted:?}");
        }
    }

    #[test]
    fn a_default_for_storage_gives_way_to_room_for_the_code() {
        let settings = Config::default().deployment.runner.resources;
        let storage = |rule: &str| {
            let ranges = from_value::<Vec<_>>(json!([{"spec": {"limits": [yaml(rule)]}}])).unwrap();
            fit(&settings, &[], &ranges).limits.get("ephemeral-storage").and_then(|limit| quantity::nanos(limit))
        };
        assert_eq!(storage("{type: Container}"), None);
        assert_eq!(storage("{type: Container, default: {ephemeral-storage: 1Gi}}"), quantity::nanos("20Gi"));
        assert_eq!(storage("{type: Container, max: {ephemeral-storage: 4Gi}}"), quantity::nanos("4Gi"));
    }
}
