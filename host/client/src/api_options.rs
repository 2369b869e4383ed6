//! Which API a command talks to.

use std::{
    env,
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use ebb_api::{config::rules, names};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::output::{self, Format};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Where")]
pub struct ApiOptions {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = name)]
    pub namespace: Option<String>,
    /// Use the `ebb up` with this data directory.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["kubeconfig", "context"])]
    data_dir: Option<PathBuf>,
    /// Use this kubeconfig [default: $KUBECONFIG, else a running `ebb up`, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context of the kubeconfig.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How to print the result.
    #[arg(short, long, value_name = "FORMAT", default_value = "text", help_heading = None)]
    pub output: Format,
}

/// A name goes into a URL.
pub fn name(text: &str) -> Result<String, &'static str> {
    names::is_host(text).then(|| text.into()).ok_or("a name has only lower-case letters, digits, hyphens and dots")
}

pub fn duration(text: &str) -> Result<Duration, String> {
    rules::DURATION.parse(text).ok_or_else(|| format!("it must be {}", rules::DURATION.expected()))
}

pub fn default_data_dir() -> anyhow::Result<PathBuf> {
    Ok(dirs::data_local_dir().context("this user has no home directory; give --data-dir")?.join("ebb"))
}

/// Whether an `ebb up` holds the lock of this data directory.
fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl ApiOptions {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        if let Some(file) = &self.kubeconfig {
            return self.connect_with(Kubeconfig::read_from(file)?).await;
        }
        if let Some(folder) = &self.data_dir {
            return self.connect_to_standalone(folder).await;
        }
        if variable("KUBECONFIG").is_some() || self.context.is_some() {
            return self.connect_with(Kubeconfig::read()?).await;
        }
        if let Some(folder) = variable("EBB_DATA_DIR") {
            return self.connect_to_standalone(folder.as_ref()).await;
        }
        if let Ok(folder) = default_data_dir() {
            let connected = self.connect_to_standalone(&folder).await;
            // A command that is meant for an `ebb up` that does not answer must not go to a cluster.
            if connected.is_ok() || is_in_use(&folder) {
                return connected;
            }
        }
        let Ok(kubeconfig) = Kubeconfig::read() else {
            bail!("`ebb up` is not running, and there is no kubeconfig; start it, or give --data-dir or --kubeconfig");
        };
        let context = kubeconfig.current_context.as_deref().unwrap_or_default();
        output::print_stderr(format_args!("Using the context {context:?} of ~/.kube/config."));
        self.connect_with(kubeconfig).await
    }

    async fn connect_to_standalone(&self, folder: &Path) -> anyhow::Result<Client> {
        let connected = async { self.connect_with(Kubeconfig::read_from(folder.join("kubeconfig"))?).await }.await;
        connected.map_err(|error| match is_in_use(folder) {
            true => anyhow!(
                "`ebb up` is running with the data directory {}, but its kubeconfig does not work: {error}. \
                 It may still be starting, or have no room on the disk for that file; its output says which",
                folder.display()
            ),
            false => anyhow!("no `ebb up` is running with the data directory {}: {error}", folder.display()),
        })
    }

    async fn connect_with(&self, kubeconfig: Kubeconfig) -> anyhow::Result<Client> {
        let choice = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &choice).await?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // As for kubectl, HTTPS_PROXY does not apply to this machine.
        config.proxy_url.take_if(|_| matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost")));
        let (url, client) = (config.cluster_url.clone(), Client::try_from(config)?);
        let version = async { anyhow::Ok(tokio::time::timeout(CONNECT_TIMEOUT, client.apiserver_version()).await??) };
        version
            .await
            .map_err(|error| anyhow!("cannot reach the API at {url}: {}", output::plain(error).root_cause()))?;
        Ok(client)
    }
}
