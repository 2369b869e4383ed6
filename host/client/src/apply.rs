//! `ebb apply`.

mod applied;
mod reload;
mod store;
mod timeout;
mod traffic;
mod wait;

use std::{path::PathBuf, time::Duration};

use anyhow::{anyhow, ensure};
use ebb_api::{
    autoscaling::POLICY_HEALTHY,
    keys,
    serving::Revision,
    status::{Condition, HasConditions},
};
use futures::future::try_join_all;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;

use self::{
    applied::{Applied, disambiguate_labels},
    store::{Sources, store},
    timeout::WaitTimeout,
    wait::Waiter,
};
use crate::{
    api_options::ApiOptions,
    manifests::{self, Manifest},
    output::{self, Format},
    storage,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb apply -f examples/hello.yaml")]
pub struct Options {
    /// A file, a directory of .yaml, .yml and .json files, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR", required = true)]
    files: Vec<PathBuf>,
    /// Return once the manifests are stored.
    #[arg(long)]
    no_wait: bool,
    /// How long to wait [default: while a build runs, and then 10m]
    #[arg(long, value_name = "TIME", value_parser = crate::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    api: ApiOptions,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (manifests, format) = (manifests::read(&options.files)?, options.api.output);
    if let Some(requested) = &options.api.namespace
        && let Some(other) = manifests.iter().find(|one| one.namespace.as_ref().is_some_and(|own| own != requested))
    {
        return Err(anyhow!("{other} names another namespace than {requested}; leave out --namespace"));
    }
    let client = options.api.connect().await?;
    storage::warn_if_unwritable(&client).await?;
    let (mut applied, stored) = store(&client, &manifests, Sources::MayHaveChanged).await?;
    for one in applied.iter().filter(|_| format == Format::Text) {
        output::print(format_args!("{} {} {}", one.kind, one.name, one.action))?;
    }

    disambiguate_labels(&mut applied);
    let is_any_new = applied.iter().any(|one| one.action != "unchanged");
    let wait_timeout = WaitTimeout::new(options.timeout);
    let waiter = Waiter {
        format,
        is_any_new,
        wait_timeout: &wait_timeout,
        default_namespace: options.api.namespace.is_none().then(|| client.default_namespace()),
    };
    let awaited = applied.iter_mut().filter(|one| !options.no_wait && stored.is_ok() && one.has_state());
    let waited = wait_timeout.limit(try_join_all(awaited.map(|one| waiter.wait(one)))).await;
    if format == Format::Json {
        output::print_json(&json!({"objects": applied}))?;
    }
    stored?;
    waited??;
    for one in applied.iter().filter(|one| one.kind == "Service" && one.state.is_some()) {
        warn_of_policies(&client, one).await;
    }
    let failed = applied.iter().filter(|one| one.state.as_ref().is_some_and(|state| state.ready == Some(false)));
    let failed: Vec<_> = failed.map(|one| one.label.as_str()).collect();
    ensure!(failed.is_empty(), "not ready: {}", failed.join(", "));
    Ok(())
}

/// A Service is ready even if its policy fails.
async fn warn_of_policies(client: &Client, service: &Applied) {
    let api = Api::<Revision>::namespaced(client.clone(), service.namespace.as_deref().unwrap_or_default());
    let own =
        ListParams::default().labels(&format!("{}={},{}=active", keys::SERVICE, service.name, keys::ROUTING_STATE));
    for revision in api.list(&own).await.into_iter().flatten() {
        if let Some(health) = Some(revision.condition(POLICY_HEALTHY)).filter(Condition::is_false) {
            output::print_stderr(format_args!(
                "warning: {}: {}",
                revision.name_any(),
                output::one_line(&health.message)
            ));
        }
    }
}

/// Stores the manifests as `ebb up` starts, and waits for nothing.
pub async fn apply_all(client: &Client, manifests: &[Manifest]) -> anyhow::Result<()> {
    store(client, manifests, Sources::JustRead).await?.1
}
