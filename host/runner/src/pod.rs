//! `ebb component`: the container that serves a component on Kubernetes.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, bail};
use ebb_api::wasm::{PULL_SECRETS, SETTINGS_VARIABLE, Settings, Source};
use ebb_registry::{Keyring, Registries};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use tokio_util::sync::CancellationToken;

use crate::{
    HELLO,
    config::GuestConfig,
    priority::{Priority, Urgency},
    runtime::{Runtime, RuntimeOptions},
    server::Server,
};

/// The pod's helper delays SIGTERM, and so `stop`, until the requests are done.
pub async fn run_pod(stop: CancellationToken) -> anyhow::Result<()> {
    let settings = env::var(SETTINGS_VARIABLE).context("EBB_COMPONENT is not set; ebb's controller sets it")?;
    let settings: Settings = serde_json::from_str(&settings).context(SETTINGS_VARIABLE)?;
    let load = async {
        let (runtime, bytes) = (Runtime::new(RuntimeOptions::default())?, fetch(&settings.image).await?);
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

async fn fetch(image: &str) -> anyhow::Result<Vec<u8>> {
    match image.parse() {
        Ok(Source::Hello) => Ok(HELLO.into()),
        Ok(Source::Registry(image)) => Registries::unrestricted().component(&image, &keyring().logins(&image)).await,
        _ => bail!("on Kubernetes a component comes from a registry"),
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
