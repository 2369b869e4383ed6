//! Checks of who may call a Service.

use ebb_api::{
    access::{AccessRules, KEYS},
    config::Config,
    serving::Service,
};
use ebb_kube::Key;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    config_maps::entries,
    finding::{Finding, Findings, Health, fault, faults_or, good, warning},
};
use crate::isolation::Inventory;

pub async fn check(client: &Client) -> Findings {
    let services = Api::<Service>::all(client.clone()).list(&ListParams::default()).await?.items;
    let mut findings = Vec::from_iter(services.iter().filter_map(annotations));
    let mut inventory = Inventory::default();
    inventory.add_cluster(client, None).await?;
    services.iter().for_each(|service| inventory.add_manifest(&json!(service)));
    // The network plugin enforces this, whatever the proxy does.
    findings.extend(inventory.slow_wakes().iter().map(|slow| warning(slow.message(), slow.fix())));
    let config = Config::default().with_map("config-network", &entries(client, "config-network").await?);
    if config.is_ok_and(|config| !config.network.enforces_network_policies) {
        findings.push(good("The proxy applies no NetworkPolicy, as enforce-network-policies in config-network says."));
        return Ok(findings);
    }
    findings.extend(inventory.affected().iter().map(|affected| {
        let state = match (affected.admits_callers, affected.is_private) {
            (true, _) if affected.refuses_eventing => Health::Unknown,
            (true, _) => Health::Ok,
            // A public Service may be meant to have no caller in the cluster.
            (false, false) => Health::Unknown,
            (false, true) => Health::Fault,
        };
        Finding { state, message: affected.message(), fix: affected.fix() }
    }));
    Ok(faults_or(findings, "No NetworkPolicy keeps callers from a Service."))
}

/// A mistake can be stored while the webhook is down, or by a release that did not know these annotations.
fn annotations(service: &Service) -> Option<Finding> {
    let (key, template) = (Key::of(service), service.spec.template.metadata.as_ref());
    let in_template = template.and_then(|metadata| metadata.annotations.as_ref());
    let is_only_in_template = |name: &&&str| {
        in_template.is_some_and(|found| found.contains_key(**name)) && !service.annotations().contains_key(**name)
    };
    let fix = format!("Correct metadata.annotations of the Service {key}.");
    if let Err(faults) = AccessRules::parse(service.annotations()) {
        Some(fault(format!("{key} lets nobody in: {faults}"), fix))
    } else {
        let message = format!("{} has no effect in the template of {key}.", KEYS.iter().find(is_only_in_template)?);
        Some(fault(message, "Move it to the Service's own metadata."))
    }
}

#[cfg(test)]
mod tests {
    use ebb_api::keys;

    use super::*;

    #[test]
    fn stored_annotation_that_cannot_work_is_a_fault() {
        let (none, callers) = (json!({}), json!({keys::ALLOW_CALLERS: "shop"}));
        for (own, in_template, words) in [
            (&callers, &callers, None),
            (&none, &callers, Some("no effect in the template")),
            (&json!({keys::JWT_AUDIENCE: "app"}), &none, Some("lets nobody in")),
        ] {
            let template = json!({"metadata": {"annotations": in_template}, "spec": {"containers": []}});
            let service = json!({"metadata": {"name": "app", "annotations": own}, "spec": {"template": template}});
            let found = annotations(&serde_json::from_value(service).unwrap()).map(|found| found.message);
            assert_eq!(found.is_some(), words.is_some(), "{found:?}");
            assert!(found.unwrap_or_default().contains(words.unwrap_or_default()), "{words:?}");
        }
    }
}
