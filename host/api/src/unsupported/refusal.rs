use std::fmt;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Kubernetes,
    /// `ebb up`.
    Standalone,
}

/// Two are equal if the same value is refused in the same place, for the same reason.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub path: String,
    value: Value,
    /// Also says what to do.
    why: &'static str,
}

impl Refusal {
    pub(super) fn new(path: String, value: impl Into<Value>, why: &'static str) -> Self {
        Self { path, value: value.into(), why }
    }

    /// Without the path.
    pub fn message(&self) -> String {
        format!("this security setting would have no effect: {}", self.why)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.message())
    }
}
