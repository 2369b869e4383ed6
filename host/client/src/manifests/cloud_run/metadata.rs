//! The namespace, the status, and the labels and annotations that only Google Cloud understands.

use ebb_api::{keys, names};
use serde_json::{Value, json};

use super::{
    fields::{self, ANNOTATIONS, LABELS, TEMPLATE_ANNOTATIONS, TEMPLATE_LABELS},
    report::Report,
};

pub const LOCATION: &str = "cloud.googleapis.com/location";

/// Under `run.googleapis.com/`: what Cloud Run and its clients note about a deployment.
const RECORDS: [&str; 9] = [
    "client-name",
    "client-version",
    "description",
    "ingress-status",
    "launch-stage",
    "operation-id",
    "satisfiesPzs",
    "startupProbeType",
    "urls",
];

/// By the start of the name under `run.googleapis.com/`.
const CONSEQUENCES: [(&[&str], &str); 14] = [
    (&["ingress", "invoker-iam-disabled", "default-url-disabled"], "a label now says whether the Service is public"),
    (&["iap-enabled", "custom-audiences"], "to require a token, set ebb.dev/jwt-issuer and ebb.dev/jwt-audience"),
    (&["minScale", "maxScale", "scalingMode", "manualInstanceCount"], "the template's annotations now bound the scale"),
    (&["scaling-"], "ebb scales by concurrent requests; autoscaling.knative.dev/target sets how many"),
    (
        &["cloudsql-instances"],
        "nothing is at /cloudsql; add the Cloud SQL Auth Proxy as a container, or connect by TCP",
    ),
    (
        &["vpc-access-", "network-interfaces"],
        "pods use the cluster's network, and a NetworkPolicy limits where they call",
    ),
    (&["container-dependencies"], "containers start together, so each must wait for those that it calls"),
    (&["cpu-throttling", "startup-cpu-boost"], "a pod has its CPU for as long as it runs, and no more at its start"),
    (&["sessionAffinity"], "if it is true, the Service now has ebb.dev/affinity: cookie"),
    (&["binary-authorization"], "nothing checks the image's attestations, unless the cluster does"),
    (&["encryption-key", "post-key-revocation-"], "that key no longer encrypts the image or stops the pods"),
    (&["execution-environment"], "pods run on the cluster's container runtime, which may have no sandbox"),
    (&["health-check-disabled"], "a pod gets requests only once its port is open"),
    (&["secrets"], "the references now name Secrets of Kubernetes"),
];

pub fn convert(service: &mut Value, report: &mut Report) {
    if let Some(Value::String(project)) = fields::remove(service, "metadata.namespace") {
        report.dropped("metadata.namespace", format_args!("{project} is a project; choose a namespace when you apply"));
    }
    if fields::remove(service, "spec.template.metadata.name").is_some() {
        report.dropped("spec.template.metadata.name", "ebb names each Revision, so that the template can change");
    }
    let mut records = Vec::from_iter(fields::remove(service, "status").map(|_| "status".to_owned()));
    for place in ["metadata", "spec.template.metadata"] {
        let Some(Value::Object(metadata)) = fields::get_mut(service, place) else { continue };
        let is_kept = |name: &str| ["name", "labels", "annotations"].contains(&name);
        records.extend(metadata.keys().filter(|name| !is_kept(name)).map(|name| format!("{place}.{name}")));
        metadata.retain(|name, _| is_kept(name));
    }
    let affinity = fields::entries(service, TEMPLATE_ANNOTATIONS).remove("run.googleapis.com/sessionAffinity");
    for place in [LABELS, ANNOTATIONS, TEMPLATE_LABELS, TEMPLATE_ANNOTATIONS] {
        let mut entries = fields::entries(service, place);
        if place == ANNOTATIONS && affinity.as_deref() == Some("true") {
            entries.entry(keys::AFFINITY.into()).or_insert_with(|| "cookie".into());
        }
        records.extend(entries.extract_if(.., |key, _| is_record(key)).map(|(key, _)| key));
        entries.retain(|key, value| {
            let consequence = why_dropped(place, key, value);
            consequence.inspect(|consequence| report.dropped(format_args!("{key}={value}"), consequence)).is_none()
        });
        fields::set(service, place, json!(entries));
    }
    records.sort();
    records.dedup();
    if !records.is_empty() {
        report.dropped("Cloud Run's records of the deployment", records.join(", "));
    }
}

fn is_record(key: &str) -> bool {
    let name = key.strip_prefix("run.googleapis.com/");
    name.is_some_and(|name| RECORDS.contains(&name) || name.starts_with("build-"))
        || key.starts_with("client.knative.dev/")
        || [LOCATION, keys::CREATOR, keys::LAST_MODIFIER, keys::LAST_APPLIED].contains(&key)
}

fn why_dropped(place: &str, key: &str, value: &str) -> Option<&'static str> {
    let (domain, name) = key.split_once('/').unwrap_or_default();
    if domain.ends_with(".googleapis.com") {
        let known = CONSEQUENCES.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
        Some(known.map_or("only Google Cloud knows it", |(_, consequence)| consequence))
    } else if place == ANNOTATIONS && domain == "autoscaling.knative.dev" {
        Some("it counts only in the template")
    } else {
        let is_valid = names::is_key(key) && names::is_label_value(value);
        ([LABELS, TEMPLATE_LABELS].contains(&place) && !is_valid).then_some("Kubernetes takes no such label")
    }
}

pub fn remove_empty(service: &mut Value) {
    for place in [LABELS, ANNOTATIONS, TEMPLATE_LABELS, TEMPLATE_ANNOTATIONS, "spec.template.metadata"] {
        if *fields::get(service, place) == json!({}) {
            fields::remove(service, place);
        }
    }
}
