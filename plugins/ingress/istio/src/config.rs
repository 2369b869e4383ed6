//! `config-istio`.

use ebb_ingress_kit::{Settings, items, matches_labels, object_name};
use ebb_sdk::{Entries, Fault, ObjectName, lookup};
use serde::Deserialize;
use serde_json::Value;

pub struct Config {
    pub external: Vec<GatewayConfig>,
    local: Vec<GatewayConfig>,
}

pub struct GatewayConfig {
    /// `NAMESPACE/NAME` of an Istio Gateway.
    pub gateway: String,
    pub service: ObjectName,
    /// Chooses KIngresses by their labels. Null for a default gateway, which takes the KIngresses that no selector chooses.
    selector: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RawGateway {
    name: String,
    namespace: String,
    service: String,
    #[serde(default)]
    label_selector: Value,
}

impl Config {
    pub fn read(entries: &Entries) -> Result<Self, Vec<Fault>> {
        Settings::read(entries, |settings| {
            let default = || GatewayConfig {
                gateway: "knative-serving/knative-ingress-gateway".into(),
                service: object_name("istio-system", "istio-ingressgateway"),
                selector: Value::Null,
            };
            Self {
                external: gateways(settings, "external-gateways", "gateway.").unwrap_or_else(|| vec![default()]),
                local: gateways(settings, "local-gateways", "local-gateway.").unwrap_or_default(),
            }
        })
    }

    /// The external and the local gateways for a KIngress with these labels.
    pub fn choose(&self, labels: &Entries) -> (Vec<&GatewayConfig>, Vec<&GatewayConfig>) {
        let [external, local] = [&self.external, &self.local].map(|all| {
            let (selective, general): (Vec<_>, Vec<_>) = all.iter().partition(|entry| !entry.selector.is_null());
            let chosen: Vec<_> = selective.into_iter().filter(|entry| matches(&entry.selector, labels)).collect();
            if chosen.is_empty() { general } else { chosen }
        });
        (external, local)
    }
}

/// From the list under `key`, or from Knative's older keys `PREFIX[NAMESPACE.]NAME`.
fn gateways(settings: &Settings, key: &str, prefix: &str) -> Option<Vec<GatewayConfig>> {
    let service = |key: &str, host: &str| {
        let mut labels = host.trim().split('.');
        let (name, namespace) = (labels.next().unwrap_or_default(), labels.next().unwrap_or_default());
        if name.is_empty() || namespace.is_empty() {
            settings.refuse(
                key,
                format_args!("{host:?} must be a Service's host, such as NAME.NAMESPACE.svc.cluster.local"),
            );
        }
        object_name(namespace, name)
    };
    let older = settings.entries.iter().filter_map(|(key, host)| {
        // `local-gateway.mesh` asks for no local gateway.
        let rest = key.strip_prefix(prefix).filter(|rest| *rest != "mesh")?;
        let (namespace, name) = rest.split_once('.').unwrap_or(("knative-serving", rest));
        Some(GatewayConfig {
            gateway: format!("{namespace}/{name}"),
            service: service(key, host),
            selector: Value::Null,
        })
    });
    let older: Vec<_> = older.collect();
    let Some(listed) = settings.yaml::<Vec<RawGateway>>(key) else {
        return Some(older).filter(|older| !older.is_empty());
    };
    if !older.is_empty() {
        settings.refuse(key, format_args!("cannot be used together with keys that start with {prefix:?}"));
    }
    let entries = listed.into_iter().map(|one| {
        let is_known =
            |test: &Value| ["In", "NotIn", "Exists", "DoesNotExist"].iter().any(|known| test["operator"] == *known);
        let mut fields = one.label_selector.as_object().into_iter().flat_map(|fields| fields.keys());
        if !fields.all(|field| field == "matchLabels" || field == "matchExpressions")
            || !items(&one.label_selector["matchExpressions"]).all(is_known)
        {
            settings
                .refuse(key, format_args!("the labelSelector of {:?} is not a Kubernetes label selector", one.name));
        }
        GatewayConfig {
            gateway: format!("{}/{}", one.namespace, one.name),
            service: service(key, &one.service),
            selector: one.label_selector,
        }
    });
    Some(entries.collect())
}

fn matches(selector: &Value, labels: &Entries) -> bool {
    let is_met = |test: &Value| {
        let found = test["key"].as_str().and_then(|key| lookup(labels, &[key])).map(|(_, value)| value);
        let is_listed = found.is_some_and(|found| items(&test["values"]).any(|value| value == found));
        match test["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("Exists") => found.is_some(),
            _ => found.is_none(),
        }
    };
    matches_labels(selector, labels) && items(&selector["matchExpressions"]).all(is_met)
}
