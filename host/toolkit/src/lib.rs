//! The commands for authors: `ebb plugin` for plugins, and `ebb new` and `ebb push` for Wasm Services.

mod build;
mod component;
mod handler;
mod input;
mod inspect;
mod interfaces;
mod list;
mod push;
mod record;
mod run;
mod scaffold;
pub mod simulator;
mod upload;

use ebb_client::output;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a plugin in a new folder, with the SDK and a test.
    New(scaffold::Options),
    /// Build the plugin in a folder to NAME.wasm, and check that it loads.
    Build(build::Options),
    /// Show a component's kind, interface, digest and needs.
    Inspect(inspect::Options),
    /// Call a plugin once, with an input file or a recorded call.
    Run(run::Options),
    /// Write a Service's live policy calls to a file, and its traffic to a trace.
    Record(record::Options),
    /// Replay traffic through scaling policies, on a virtual clock.
    Simulate(Box<simulator::Options>),
    /// Run a rollout strategy against a model of two revisions, on a virtual clock.
    SimulateRollout(Box<simulator::rollout::Options>),
    /// Search a policy's settings for the least cost within a goal.
    Tune(Box<simulator::tune::Options>),
    /// Store a component in an OCI registry.
    Push(push::Options),
    /// Show the plugins that ebb has.
    List(list::Options),
}

impl Command {
    /// `interruption` starts to listen for Ctrl-C, for a command that has something to finish.
    pub async fn run(self, interruption: fn() -> std::io::Result<CancellationToken>) -> anyhow::Result<()> {
        output::finish(match self {
            Self::New(options) => scaffold::run(&options),
            Self::Build(options) => block_in_place(|| build::run(&options)),
            Self::Inspect(options) => block_in_place(|| inspect::run(&options)),
            Self::Run(options) => block_in_place(|| run::run(&options)),
            Self::Record(options) => record::run(options, interruption()?).await,
            Self::Simulate(options) => {
                block_in_place(|| simulator::run(*options, component::cache_dir().map(Into::into)))
            }
            Self::SimulateRollout(options) => {
                block_in_place(|| simulator::rollout::run(&options, component::cache_dir().map(Into::into)))
            }
            Self::Tune(options) => {
                block_in_place(|| simulator::tune::run(&options, component::cache_dir().map(Into::into), &interruption))
            }
            Self::Push(options) => push::run(options).await,
            Self::List(options) => list::run(options).await,
        })
    }
}

#[derive(clap::Subcommand)]
pub enum HandlerCommand {
    /// Start a Wasm Service in a new folder, in Rust, JavaScript or Python.
    New(handler::scaffold::Options),
    /// Store a Wasm Service's component in an OCI registry.
    Push(handler::push::Options),
}

impl HandlerCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        output::finish(match self {
            Self::New(options) => handler::scaffold::run(&options),
            Self::Push(options) => handler::push::run(options).await,
        })
    }
}
