//! `ebb component`: the container that serves a component on Kubernetes.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use ebb_api::wasm::{PULL_SECRETS, SETTINGS_VARIABLE, Settings};
use ebb_net::Backoff;
use ebb_registry::Keyring;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use tokio_util::sync::CancellationToken;

use crate::{
    config::GuestConfig,
    priority::{Priority, Urgency},
    pull::pull,
    runtime::Runtime,
    server::Server,
};

/// After these the container fails, so that the Revision shows the cause, and the kubelet starts it again.
const PULL_RETRIES: u32 = 5;
const PULL_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));

/// The pod's helper delays SIGTERM, and so `stop`, until the requests are done.
pub async fn run_pod(stop: CancellationToken) -> anyhow::Result<()> {
    let settings = env::var(SETTINGS_VARIABLE).context("EBB_COMPONENT is not set; ebb's controller sets it")?;
    let settings: Settings = serde_json::from_str(&settings).context(SETTINGS_VARIABLE)?;
    let load = async {
        let (runtime, bytes) =
            (Runtime::for_pod(settings.memory_bytes)?, retry(async || pull(&settings.image, &keyring()).await).await?);
        anyhow::Ok(runtime.compile(&settings.image, bytes, &Priority::new(Urgency::Wanted)).await?)
    };
    let Some(component) = stop.run_until_cancelled(load).await else { return Ok(()) };
    let component = component.with_context(|| format!("cannot load {}", settings.image))?;

    let listener = ebb_net::listen_on_all_addresses(settings.port)
        .with_context(|| format!("cannot listen on port {}", settings.port))?;
    let variables = env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let config = GuestConfig {
        environment: variables.filter(|(name, _)| name != SETTINGS_VARIABLE).collect(),
        mounts: settings.folders.iter().map(|folder| (folder.into(), folder.clone())).collect(),
        log: Arc::new(|bytes| drop(io::stdout().write_all(bytes))),
        resolver: Box::new(|_| None),
        settings,
    };
    let _server = Server::start(&component, listener, config)?;
    stop.cancelled().await;
    Ok(())
}

async fn retry<T>(mut pull: impl AsyncFnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let mut backoff = PULL_BACKOFF;
    loop {
        match pull().await {
            Err(error) if backoff.failures() < PULL_RETRIES => {
                tracing::warn!("the pull has failed, and is retried: {error:#}")
            }
            result => return result,
        }
        backoff.wait().await;
    }
}

fn keyring() -> Keyring {
    let mut keyring = Keyring::default();
    let folders = (0..).map(|index| Path::new(PULL_SECRETS).join(index.to_string()));
    for (index, folder) in folders.take_while(|folder| folder.is_dir()).enumerate() {
        let entry = |name: &str| Some((name.to_owned(), ByteString(fs::read(folder.join(name)).ok()?)));
        let data = [".dockerconfigjson", ".dockercfg"].into_iter().filter_map(entry).collect();
        keyring.add(&format!("number {}", index + 1), Some(&Secret { data: Some(data), ..Secret::default() }));
    }
    keyring
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pull_is_retried_a_few_times() {
        for (failures, expected) in [(PULL_RETRIES, Ok(())), (PULL_RETRIES + 1, Err("failure 5".to_owned()))] {
            let mut failures = 0..failures;
            let pull = async || failures.next().map_or(Ok(()), |count| anyhow::bail!("failure {count}"));
            assert_eq!(retry(pull).await.map_err(|error| error.to_string()), expected);
        }
    }
}
