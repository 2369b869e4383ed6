//! `ebb delete`.

use std::path::PathBuf;

use anyhow::ensure;
use ebb_api::serving::Service;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams},
    runtime::wait::{await_condition, conditions::is_deleted},
};
use serde_json::json;

use crate::{
    api_options::{self, ApiOptions},
    kinds::Kinds,
    manifests::{self, Manifest},
    output::{self, Format},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb delete hello")]
pub struct Options {
    /// Services, with their revisions and pods.
    #[arg(value_name = "SERVICE", value_parser = api_options::name, required_unless_present = "files")]
    services: Vec<String>,
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    api: ApiOptions,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let manifests = manifests::read(&options.files)?;
    let client = options.api.connect().await?;
    let service = ApiResource::erase::<Service>(&());
    let services = Api::default_namespaced_with(client.clone(), &service);
    let named = |name| (services.clone(), service.api_version.clone(), "Service", name);
    let mut objects = Vec::from_iter(options.services.iter().map(named));
    let mut kinds = Kinds::new(&client).await?;
    for manifest @ Manifest { kind, name, .. } in &manifests {
        objects.extend(kinds.api(manifest).await?.map(|api| (api, kind.api_version(), &*kind.kind, name)));
    }
    // A namespace takes its objects with it, which would then not be found.
    objects.sort_by_key(|(_, _, kind, _)| *kind == "Namespace");

    let (mut deleted, mut refusals) = (Vec::new(), Vec::new());
    for (api, version, kind, name) in objects {
        let outcome = api.delete(name, &DeleteParams::background()).await;
        // Nothing can be applied in a namespace, not even itself, until it is gone.
        if kind == "Namespace"
            && let Some(uid) = outcome.as_ref().ok().and_then(|answer| answer.as_ref().left()?.uid())
        {
            output::print_stderr(format_args!("Waiting for the namespace {name} to end."));
            await_condition(api.clone(), name, is_deleted(&uid)).await?;
        }
        match outcome {
            Ok(_) if options.api.output == Format::Text => output::print(format_args!("{kind} {name} deleted"))?,
            Ok(_) => deleted.push(json!({
                "apiVersion": version, "kind": kind, "namespace": api.namespace(), "name": name, "action": "deleted",
            })),
            Err(error) => refusals.push(output::plain(error).to_string()),
        }
    }
    if options.api.output == Format::Json {
        output::print_json(&json!({"objects": deleted}))?;
    }
    ensure!(refusals.is_empty(), refusals.join("\n"));
    Ok(())
}
