//! Checks of the config maps, and of stored security settings that have no effect.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, MAPS, SAVED_SECRET, Saved},
    unsupported::{self, Platform},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::json;

use super::finding::{Finding, Findings, fault, faults_or};
use crate::kinds;

/// The version and the name of each kind that can have a security setting.
const SERVING_KINDS: [(&str, &str); 4] =
    [("v1", "Service"), ("v1", "Configuration"), ("v1", "Route"), ("v1beta1", "DomainMapping")];

/// An invalid map can be stored while the webhook is down.
pub async fn check(client: &Client) -> Findings {
    check_on(client, if kinds::is_standalone(client).await? { Platform::Standalone } else { Platform::Kubernetes })
        .await
}

async fn check_on(client: &Client, platform: Platform) -> Findings {
    let (saved, mut faults) = (saved(client).await?, Vec::new());
    let mut config = Config::default();
    for name in MAPS {
        let Some(data) = stored_entries(client, name, &saved).await? else {
            faults.push(deleted(name, saved.entries(name)));
            continue;
        };
        let fix = format!("Correct it with `kubectl -n {SYSTEM_NAMESPACE} edit configmap {name}`.");
        match config.with_map(name, &data) {
            Ok(changed) => config = changed,
            Err(causes) => faults.push(fault(format!("{name} is not in effect: {causes}"), &fix)),
        }
        let refusals = unsupported::in_map(name, &data, name, platform);
        faults.extend(refusals.iter().map(|refusal| fault(refusal.to_string(), &fix)));
    }
    faults.extend(unsupported_in_objects(client, &config, platform).await?);
    Ok(faults_or(faults, "The config maps are valid."))
}

/// A KnativeServing reports its own in its status.
async fn unsupported_in_objects(client: &Client, config: &Config, platform: Platform) -> Findings {
    let mut faults = Vec::new();
    for (version, kind) in SERVING_KINDS {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(kinds::SERVING, version, kind));
        for object in Api::<DynamicObject>::all_with(client.clone(), &resource).list(&ListParams::default()).await? {
            let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
            for refusal in unsupported::in_object(kind, &json!(object), config, platform) {
                let edit = format!("kubectl -n {namespace} edit {}.{} {name}", resource.plural, resource.group);
                let message = format!("The {kind} {namespace}/{name} has {refusal}");
                faults.push(fault(message, format!("Correct its manifest, or use `{edit}`.")));
            }
        }
    }
    Ok(faults)
}

/// A map's entries, or those that it had when it was deleted.
pub async fn entries(client: &Client, name: &str) -> kube::Result<Entries> {
    let saved = saved(client).await?;
    Ok(stored_entries(client, name, &saved).await?.or_else(|| saved.entries(name).cloned()).unwrap_or_default())
}

async fn stored_entries(client: &Client, name: &str, saved: &Saved) -> kube::Result<Option<Entries>> {
    let map = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(name).await?;
    Ok(map.filter(|map| !saved.is_placeholder(map)).map(|map| map.data.unwrap_or_default()))
}

async fn saved(client: &Client) -> kube::Result<Saved> {
    match Api::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(SAVED_SECRET).await {
        // The role `view` reads no Secret, and the maps themselves can still be checked.
        Err(kube::Error::Api(refusal)) if refusal.code == 403 => Ok(Saved::default()),
        secret => Ok(Saved::read(secret?.as_ref())),
    }
}

fn deleted(name: &str, values: Option<&Entries>) -> Finding {
    let metadata = json!({"name": name, "namespace": SYSTEM_NAMESPACE});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": values});
    let quoted = map.to_string().replace('\'', r"'\''");
    fault(
        format!("{name} is missing, or the install has made it anew. Its last good values stay in force."),
        format!("printf %s '{quoted}' | kubectl apply --server-side -f -"),
    )
}

#[cfg(test)]
mod tests {
    use ebb_testing::FakeApi;

    use super::*;
    use crate::doctor::finding::Health;

    #[tokio::test]
    async fn a_stored_security_setting_with_no_effect_is_a_fault() {
        let api = FakeApi::new();
        for name in MAPS {
            api.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": SYSTEM_NAMESPACE, "name": name}}));
        }
        api.patch("ConfigMap", "config-network", json!({"data": {"system-internal-tls": "Enabled"}}));
        let spec = json!({"template": {"spec": {"runtimeClassName": "gvisor"}}});
        let metadata = json!({"namespace": "team", "name": "app"});
        api.put(json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": metadata, "spec": spec}));
        let faults = async |platform| {
            let findings = check_on(&api.client(), platform).await.unwrap();
            let faults = findings.iter().filter(|finding| finding.state == Health::Fault);
            Vec::from_iter(faults.map(|fault| fault.message.split(": ").next().unwrap().to_owned()))
        };
        assert_eq!(faults(Platform::Kubernetes).await, [""; 0]);
        assert_eq!(
            faults(Platform::Standalone).await,
            ["config-network[system-internal-tls]", "The Service team/app has spec.template.spec.runtimeClassName"]
        );
    }
}
