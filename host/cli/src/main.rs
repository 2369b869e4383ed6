//! The `ebb` command.

mod admin;
mod envoy_shutdown;
mod manifests;
mod own_image;
mod process;
mod serve;
mod up;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use ebb_api::pod::OWN_IMAGE;
use tracing_subscriber::filter::LevelFilter;

/// A serverless platform that serves the Knative Serving API.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the whole platform on this machine.
    Up(up::Options),
    #[command(flatten)]
    Client(ebb_client::Command),
    #[command(flatten)]
    Handler(ebb_toolkit::HandlerCommand),
    /// Write, try and ship plugins.
    #[command(subcommand)]
    Plugin(ebb_toolkit::Command),
    /// Print the objects that install ebb on Kubernetes.
    #[command(
        after_help = "Example:\n  ebb manifests --image example.com/ebb:0.1.0 | kubectl apply --server-side -f -"
    )]
    Manifests(manifests::Options),
    /// Print the script that completes ebb's commands in a shell.
    #[command(after_help = "Example:\n  source <(ebb completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Run the controller. The install does this.
    #[command(hide = true)]
    Controller {
        /// The image that holds the pod helper, for new revisions; auto is this container's.
        #[arg(long, value_name = "REF", env = "EBB_HELPER_IMAGE", default_value = OWN_IMAGE)]
        helper_image: String,
        /// Keeps plugins and their compiled code from one start to the next. Nothing else may write there.
        #[arg(long, value_name = "DIR")]
        cache_dir: Option<PathBuf>,
        /// The cluster's DNS domain [default: from /etc/resolv.conf, or cluster.local]
        #[arg(long, value_name = "DOMAIN", env = "EBB_CLUSTER_DOMAIN")]
        cluster_domain: Option<String>,
    },
    /// Run the proxy. The install does this.
    #[command(hide = true)]
    Proxy,
    /// Run the operator. The install does this.
    #[command(hide = true)]
    Operator {
        /// The image that it installs; auto is this container's.
        #[arg(long, value_name = "REF", default_value = OWN_IMAGE)]
        image: String,
        /// Where Knative Eventing's releases are downloaded, with the paths that they have on GitHub.
        #[arg(long, value_name = "URL", env = "EBB_RELEASES_URL", default_value = ebb_operator::RELEASES)]
        releases_url: String,
    },
    /// Drain Kourier's Envoy when its pod stops. The install does this.
    #[command(hide = true)]
    EnvoyShutdown(envoy_shutdown::Options),
    /// Serve a Wasm workload in its pod.
    #[command(hide = true)]
    Component,
    /// Compile one Wasm component. The runner does this.
    #[command(hide = true)]
    Compile,
    /// Serve the Wasm revisions of a namespace. The controller does this.
    #[command(hide = true)]
    Runner,
    /// Pass containers' calls on to `ebb up`.
    #[command(hide = true)]
    Relay,
    /// Remove the files that containers have left, for `ebb up`.
    #[command(hide = true)]
    Erase,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse().command) else { return ExitCode::SUCCESS };
    eprintln!("ebb: {error:#}");
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Up(options) => process::run(LevelFilter::WARN, up::run(options))?,
        Command::Client(command) => process::run(LevelFilter::OFF, command.run())?,
        Command::Handler(command) => process::run(LevelFilter::OFF, command.run())?,
        Command::Plugin(command) => process::run(LevelFilter::OFF, command.run(process::stop_signal))?,
        Command::Manifests(options) => {
            io::stdout().write_all(process::run(LevelFilter::OFF, manifests::render(options))?.as_bytes())?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "ebb", &mut script);
            io::stdout().write_all(&script)?;
        }
        Command::Controller { helper_image, cache_dir, cluster_domain } => {
            serve::controller(helper_image, cache_dir, cluster_domain)?;
        }
        Command::Proxy => serve::proxy()?,
        Command::Operator { image, releases_url } => serve::operator(image, releases_url)?,
        Command::EnvoyShutdown(options) => {
            process::run(LevelFilter::INFO, async { envoy_shutdown::run(options, process::stop_signal()?).await })?
        }
        Command::Component => {
            process::run(LevelFilter::INFO, async { ebb_runner::run_pod(process::stop_signal()?).await })?
        }
        Command::Compile => ebb_runner::run_compiler()?,
        Command::Runner => {
            process::run(LevelFilter::INFO, async { ebb_runner::run_shared(process::stop_signal()?).await })?
        }
        Command::Relay => process::run(LevelFilter::WARN, ebb_standalone::run_relay())?,
        Command::Erase => ebb_standalone::run_cleanup()?,
    }
    Ok(())
}
