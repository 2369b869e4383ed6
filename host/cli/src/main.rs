//! The `ebb` command.

mod manifests;
mod serve;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Parser, Subcommand};

/// A serverless platform that serves the Knative Serving API.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the objects that install ebb on Kubernetes.
    #[command(
        after_help = "Example:\n  ebb manifests --image example.com/ebb:0.1.0 | kubectl apply --server-side -f -"
    )]
    Manifests {
        /// ebb's image. Every node and namespace must be able to pull it.
        #[arg(long, value_name = "REF", value_parser = manifests::image)]
        image: String,
    },
    /// Run the controller. The install does this.
    Controller {
        /// The image that holds the pod helper, for new revisions.
        #[arg(long, value_name = "REF", env = "EBB_HELPER_IMAGE")]
        helper_image: String,
        /// A directory of scaling policies. NAME.wasm becomes the class NAME.autoscaling.ebb.dev.
        #[arg(long, value_name = "DIR", env = "EBB_POLICY_DIR")]
        policy_dir: Option<PathBuf>,
        /// The cluster's DNS domain [default: from /etc/resolv.conf, or cluster.local]
        #[arg(long, value_name = "DOMAIN", env = "EBB_CLUSTER_DOMAIN")]
        cluster_domain: Option<String>,
    },
    /// Run the proxy. The install does this.
    Proxy,
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Manifests { image } => {
            manifests::render(&image).and_then(|text| Ok(io::stdout().write_all(text.as_bytes())?))
        }
        Command::Controller { helper_image, policy_dir, cluster_domain } => {
            serve::controller(helper_image, policy_dir, cluster_domain)
        }
        Command::Proxy => serve::proxy(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ebb: {error:#}");
            ExitCode::FAILURE
        }
    }
}
