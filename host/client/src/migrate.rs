//! `ebb migrate`. It changes nothing.

mod review;

use std::path::PathBuf;

use anyhow::ensure;
use ebb_api::SYSTEM_NAMESPACE;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::{Value, json};

use self::review::{Finding, Level, text};
use crate::{
    api_options::ApiOptions,
    isolation::Inventory,
    kinds::SERVING,
    manifests,
    output::{self, Format, one_line},
};

#[derive(clap::Args)]
pub struct Options {
    /// Read these manifests, and no cluster: a file, a directory with all below it, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    api: ApiOptions,
}

pub async fn run(Options { files, api }: Options) -> anyhow::Result<()> {
    let mut findings = Vec::new();
    let mut inventory = Inventory::default();
    let objects = if files.is_empty() {
        let (client, namespace) = (api.connect().await?, api.namespace.as_deref());
        if let Err(error) = inventory.add_cluster(&client, namespace).await {
            let message = format!("{:#}", output::plain(error));
            findings.push(Finding { place: "NetworkPolicies".into(), level: Level::Unread, message });
        }
        from_cluster(client, namespace).await?
    } else {
        from_files(&files, &mut findings)?
    };
    let checked = review::all(&objects, &mut findings);
    objects.iter().for_each(|(_, object)| inventory.add_manifest(object));
    findings.extend(inventory.affected().iter().map(|affected| Finding {
        place: format!("Namespace {}", affected.namespace),
        level: Level::Differs,
        message: format!("{} {}", affected.message(), affected.fix()),
    }));
    findings.extend(inventory.slow_wakes().iter().map(|slow| Finding {
        place: format!("Namespace {}", slow.namespace),
        level: Level::Differs,
        message: format!("{} {}", slow.message(), slow.fix()),
    }));
    ensure!(checked > 0 || !findings.is_empty(), "found nothing of Knative Serving's");
    let refused = findings.iter().filter(|finding| finding.level == Level::Refused).count();
    if api.output == Format::Json {
        output::print_json(&json!({"checked": checked, "findings": findings}))?;
    } else {
        for Finding { place, level, message } in &findings {
            output::print(format_args!(
                "{}: {}: {}",
                json!(level).as_str().unwrap_or_default(),
                one_line(place),
                one_line(message)
            ))?;
        }
        output::print(format_args!("Objects checked: {checked}. Findings: {}.", findings.len()))?;
    }
    ensure!(refused == 0, "ebb would refuse some of this; change it before you move");
    Ok(())
}

/// Each object with its file and line. A repository also has YAML that is no manifest, such as templates.
fn from_files(paths: &[PathBuf], findings: &mut Vec<Finding>) -> anyhow::Result<Vec<(String, Value)>> {
    let mut objects = Vec::new();
    for path in paths {
        for file in manifests::files_below(path)? {
            match manifests::documents_of(&file) {
                Ok(found) => objects.extend(found.into_iter().map(|one| (one.origin, one.object))),
                Err(error) if path.is_dir() => findings.push(Finding {
                    place: file.display().to_string(),
                    level: Level::Unread,
                    message: format!("{error:#}"),
                }),
                Err(error) => return Err(error),
            }
        }
    }
    let name = |object: &Value| format!("{} {}", text(&object["kind"]), object["metadata"]["name"]);
    Ok(objects.into_iter().map(|(origin, object)| (format!("{origin}: {}", name(&object)), object)).collect())
}

async fn from_cluster(client: Client, chosen: Option<&str>) -> anyhow::Result<Vec<(String, Value)>> {
    if let Some(name) = chosen {
        let found = Api::<Namespace>::all(client.clone()).get_opt(name).await;
        // A user of one namespace may have no right to ask.
        ensure!(!matches!(found, Ok(None)), "there is no namespace {name}");
    }
    let mut objects = Vec::new();
    for (group, version, kind, namespace) in [
        ("", "v1", "ConfigMap", Some(SYSTEM_NAMESPACE)),
        ("operator.knative.dev", "v1beta1", "KnativeServing", chosen),
        (SERVING, "v1", "Service", chosen),
        (SERVING, "v1", "Configuration", chosen),
        (SERVING, "v1", "Route", chosen),
        (SERVING, "v1beta1", "DomainMapping", chosen),
    ] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let found = match api.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => continue,
            list => list?.items,
        };
        for mut object in found.iter().map(|object| json!(object)) {
            let metadata = &object["metadata"];
            // A Service answers for its Configuration and its Route.
            if group != SERVING || metadata["ownerReferences"][0]["kind"] != "Service" {
                let place = format!("{kind} {}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
                (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(kind));
                objects.push((place, object));
            }
        }
    }
    Ok(objects)
}
