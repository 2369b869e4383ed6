//! What the helper's tasks share.

use std::{env, net::IpAddr};

use anyhow::Context;
use ebb_link::helper::{ADDRESS_VARIABLE, NAME_VARIABLE, SETTINGS_VARIABLE, Settings};
use tokio::sync::watch;

pub struct Pod {
    pub settings: Settings,
    pub name: String,
    pub address: IpAddr,
    pub state: watch::Sender<State>,
}

#[derive(Default)]
pub struct State {
    pub startup: Startup,
    pub ready: bool,
    /// Whether any request can have been sent here.
    pub was_ready: bool,
    pub stopping: bool,
    pub drained: bool,
    pub hooks_answered: usize,
}

/// The result of the startup probe. The kubelet stops asking for it once it is told that the probe has passed, so a
/// further question means that the app's container has restarted.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Startup {
    #[default]
    Pending,
    Passed,
    Reported,
}

impl Pod {
    pub fn from_environment() -> anyhow::Result<Self> {
        let variable = |name| env::var(name).with_context(|| format!("{name} is not set; ebb's controller sets it"));
        Ok(Self {
            settings: serde_json::from_str(&variable(SETTINGS_VARIABLE)?).context(SETTINGS_VARIABLE)?,
            name: variable(NAME_VARIABLE)?,
            address: variable(ADDRESS_VARIABLE)?.parse().context(ADDRESS_VARIABLE)?,
            state: watch::Sender::default(),
        })
    }

    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}
