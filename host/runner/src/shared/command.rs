//! `ebb runner`: the container of a shared runner on Kubernetes.

use std::{io, path::PathBuf, sync::Arc};

use anyhow::Context;
use ebb_link::{
    MutualTls,
    helper::{credentials_from_environment, variable},
    runner::{Assignment, CODE_DIRECTORY, HEALTH_PORT, MEMORY_VARIABLE, PORT, STATE_DIRECTORY},
};
use ebb_registry::Keyring;
use k8s_openapi::api::core::v1::Secret;
use tokio_util::sync::CancellationToken;

use super::{health, log_writer::LogWriter, options::SharedOptions, runner::SharedRunner};
use crate::{
    pull::pull,
    runtime::{Runtime, RuntimeOptions},
};

pub async fn run_shared(stop: CancellationToken) -> anyhow::Result<()> {
    let credentials = credentials_from_environment()?;
    let runtime = Runtime::new(RuntimeOptions {
        code_directory: Some(PathBuf::from(CODE_DIRECTORY).into()),
        memory_bytes: Some(variable(MEMORY_VARIABLE)?.parse().context(MEMORY_VARIABLE)?),
    })?;
    let writer = LogWriter::start(io::stdout())?;
    let sink = writer.clone();
    let options = SharedOptions {
        runtime,
        tls: MutualTls::new(&credentials).context("the Secret of this runner is unusable; delete it")?,
        state_directory: STATE_DIRECTORY.into(),
        saves_assignments: true,
        log: Arc::new(move |line| sink.write(line)),
        fetch: Arc::new(|it| Box::pin(async move { pull(&it.settings.image, &keyring(&it)).await })),
        resolver: Arc::new(|_| None),
    };
    let listen = |port| ebb_net::listen_on_all_addresses(port).with_context(|| format!("cannot listen on port {port}"));
    let runner = Arc::new(SharedRunner::start(listen(PORT)?, options));
    tokio::spawn(health::serve(listen(HEALTH_PORT)?, runner.clone()));
    stop.cancelled().await;
    runner.drain().await;
    Ok(tokio::task::spawn_blocking(move || writer.flush()).await?)
}

/// The logins for pulling the assignment's component.
pub fn keyring(assignment: &Assignment) -> Keyring {
    let mut keyring = Keyring::default();
    for (name, data) in &assignment.pull_secrets {
        keyring.add(name, data.clone().map(|data| Secret { data: Some(data), ..Secret::default() }).as_ref());
    }
    keyring
}
