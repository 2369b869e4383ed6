//! What the helper's tasks share.

use std::net::IpAddr;

use anyhow::Context;
use ebb_link::{
    MutualTls,
    helper::{ADDRESS_VARIABLE, NAME_VARIABLE, SETTINGS_VARIABLE, Settings, credentials_from_environment, variable},
};
use ebb_pod::standby::Standby;
use tokio::sync::watch;

use crate::launchers::Launchers;

pub struct Pod {
    pub settings: Settings,
    pub name: String,
    pub address: IpAddr,
    pub tls: MutualTls,
    pub state: watch::Sender<State>,
    /// How many connections pass through the helper.
    pub relayed: watch::Sender<usize>,
    pub standby: Standby,
    pub launchers: Launchers,
}

#[derive(Default)]
pub struct State {
    pub startup: Startup,
    pub ready: bool,
    /// Whether the app is wanted, but has yet to end, or takes far longer to start again than it did at first.
    pub is_slow_to_wake: bool,
    /// Whether any request can have been sent here.
    pub was_ready: bool,
    pub stopping: bool,
    pub drained: bool,
    pub hooks_answered: usize,
}

impl State {
    pub fn takes_requests(&self) -> bool {
        self.ready && !self.is_slow_to_wake
    }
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
        let credentials = credentials_from_environment()?;
        Ok(Self {
            settings: serde_json::from_str(&variable(SETTINGS_VARIABLE)?).context(SETTINGS_VARIABLE)?,
            name: variable(NAME_VARIABLE)?,
            address: variable(ADDRESS_VARIABLE)?.parse().context(ADDRESS_VARIABLE)?,
            tls: MutualTls::new(&credentials).context("the Secret of this pod's helper is unusable; delete it")?,
            state: watch::Sender::default(),
            relayed: watch::Sender::default(),
            standby: Standby::default(),
            launchers: Launchers::default(),
        })
    }

    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}
