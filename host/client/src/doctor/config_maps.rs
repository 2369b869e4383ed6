//! Checks of the config maps.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, MAPS, SAVED_SECRET, Saved},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde_json::json;

use super::finding::{Finding, Findings, fault, faults_or};

/// An invalid map can be stored while the webhook is down.
pub async fn check(client: &Client) -> Findings {
    let (saved, mut faults) = (saved(client).await?, Vec::new());
    for name in MAPS {
        let Some(data) = stored_entries(client, name, &saved).await? else {
            faults.push(deleted(name, saved.entries(name)));
            continue;
        };
        if let Err(causes) = Config::default().with_map(name, &data) {
            let fix = format!("Correct it with `kubectl -n {SYSTEM_NAMESPACE} edit configmap {name}`.");
            faults.push(fault(format!("{name} is not in effect: {causes}"), fix));
        }
    }
    Ok(faults_or(faults, "The config maps are valid."))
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
