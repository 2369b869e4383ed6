//! How a policy is asked and overruled. It has no clock and does no I/O, so the simulator runs the controller's code.

mod advisor;
pub mod bundled;
mod configuration;
mod conversation;
mod limits;
mod recording;

use std::time::Duration;

pub use advisor::Advisor;
pub use configuration::check_configuration;
pub use conversation::{Advice, Conversation, Readings, describe_faults};
use ebb_api::{Entries, config::Autoscaler, keys};
use ebb_sandbox::autoscaler::Settings;
pub use limits::Situation;
pub use recording::{Call, Recording};

/// The regular interval between decisions.
pub const TICK: Duration = Duration::from_secs(2);

/// What a policy is told. `own` is its Plugin's configuration.
pub fn settings(config: &Autoscaler, own: &Entries, annotations: &Entries, container_concurrency: u32) -> Settings {
    let mut configuration = config.entries.clone();
    configuration.extend(own.clone());
    Settings {
        parameters: annotations.clone().into_iter().filter(|(key, _)| keys::is_scaling(key)).collect(),
        configuration: configuration.into_iter().collect(),
        container_concurrency,
    }
}
