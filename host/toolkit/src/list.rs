//! `ebb plugin list`.

use ebb_api::plugin::Plugin;
use ebb_client::{
    ApiOptions, State,
    output::{self, Format},
};
use kube::{Api, ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::json;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)))]
pub struct Options {
    #[command(flatten)]
    api: ApiOptions,
}

#[derive(Serialize)]
struct Report {
    name: String,
    kind: Option<String>,
    interface: Option<String>,
    source: Option<String>,
    digest: Option<String>,
    #[serde(rename = "signedBy")]
    signed_by: Vec<String>,
    #[serde(flatten)]
    state: State,
}

pub async fn run(Options { api }: Options) -> anyhow::Result<()> {
    let plugins = Api::<Plugin>::all(api.connect().await?).list(&ListParams::default()).await?;
    let reports = plugins.into_iter().map(|plugin| {
        let status = plugin.status.clone().unwrap_or_default();
        let state = State::of(&plugin.metadata, Some(&status.common), None);
        let (kind, interface, source, digest) = (status.kind, status.interface, status.source, status.digest);
        Report { name: plugin.name_any(), kind, interface, source, digest, signed_by: status.signed_by, state }
    });
    if api.output == Format::Json {
        return output::print_json(&json!({"plugins": Vec::from_iter(reports)}));
    }
    let mut rows = vec![["NAME", "KIND", "SOURCE", "DIGEST", "SIGNED BY", "STATE"].map(String::from)];
    rows.extend(reports.map(|Report { name, kind, source, digest, signed_by, state, .. }| {
        let signers = Some(signed_by.join(",")).filter(|names| !names.is_empty());
        let [kind, source, digest, signers] =
            [kind, source, digest, signers].map(|cell| output::one_line(cell.as_deref().unwrap_or("-")));
        [name, kind, source, format!("{digest:.19}"), signers, state.to_string()]
    }));
    Ok(output::table(&rows).try_for_each(output::print)?)
}
