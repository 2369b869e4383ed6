//! Sets up the process for a command: logs, a runtime and signals.

use std::io::{self, IsTerminal};

use anyhow::Context;
use ebb_telemetry::{
    Identity, Role,
    logs::{self, LogFormat},
};
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::LevelFilter;

#[global_allocator]
static ALLOCATOR: ebb_heap::Allocator = ebb_heap::Allocator;

/// `EBB_LOG` overrides `level`.
pub fn run<T>(level: LevelFilter, command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    run_logging(level, LogFormat::Text, command)
}

pub fn run_logging<T>(
    level: LevelFilter,
    form: LogFormat,
    command: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    logs::start(level, form)?;
    ebb_net::tls::provider();
    ebb_heap::raise_trim_threshold();
    // Each request in flight takes two descriptors, and the soft limit is often 1024.
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;

    // The blocking pool keeps its large default size, so that hung DNS lookups cannot delay the call of a policy.
    let runtime = Builder::new_multi_thread().enable_all().build()?;
    let result = runtime.block_on(Box::pin(command));
    runtime.shutdown_background();
    result
}

pub fn identity(role: Role, pod: Option<String>) -> Identity {
    Identity { role, commit: env!("EBB_COMMIT"), pod }
}

/// Cancelled by the next SIGINT or SIGTERM, or when the terminal closes.
pub fn stop_signal() -> io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    // Under nohup the output is not a terminal, and SIGHUP must stay ignored.
    let hangup = io::stdout().is_terminal().then(SignalKind::hangup);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()].into_iter().chain(hangup) {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("stopping");
            stop.cancel();
        });
    }
    Ok(stop)
}
