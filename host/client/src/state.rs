//! The readiness of a Service, Route, Configuration or Revision, as the commands print it.

use std::fmt;

use ebb_api::{
    build::BUILDING,
    status::{Condition, READY, Status},
};
use kube::api::ObjectMeta;
use serde::Serialize;

use crate::output::one_line;

#[derive(Clone, PartialEq, Serialize)]
pub struct State {
    /// `None` while it is being worked on.
    pub ready: Option<bool>,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

impl State {
    pub fn of(metadata: &ObjectMeta, status: Option<&Status>, url: Option<&str>) -> Self {
        let current = status.filter(|status| status.observed_generation == metadata.generation);
        let condition = current.map_or_else(|| Condition::waiting("", ""), |status| status.condition(READY));
        let ready = (condition.is_true() || condition.is_false()).then(|| condition.is_true());
        Self { ready, reason: condition.reason, message: condition.message, url: url.map(Into::into) }
    }

    pub fn is_building(&self) -> bool {
        self.ready.is_none() && self.reason == BUILDING
    }

    pub fn word(&self) -> &'static str {
        match self.ready {
            Some(true) => "ready",
            Some(false) => "failed",
            None if self.is_building() => "building",
            None => "waiting",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let why = one_line(if self.message.is_empty() && !self.is_building() { &self.reason } else { &self.message });
        match &self.url {
            Some(url) if self.ready == Some(true) => write!(formatter, "ready at {url}"),
            _ if why.is_empty() => write!(formatter, "{}", self.word()),
            _ => write!(formatter, "{}: {why}", self.word()),
        }
    }
}
