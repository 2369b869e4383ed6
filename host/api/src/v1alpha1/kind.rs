//! The four kinds that have both versions.

use serde_json::Value;

pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "serving.knative.dev/v1alpha1";
pub const STORED_API_VERSION: &str = "serving.knative.dev/v1";

/// The definitions that have this version.
pub const DEFINITIONS: [&str; 4] = [
    "services.serving.knative.dev",
    "configurations.serving.knative.dev",
    "revisions.serving.knative.dev",
    "routes.serving.knative.dev",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Service,
    Configuration,
    Revision,
    Route,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "Service" => Some(Self::Service),
            "Configuration" => Some(Self::Configuration),
            "Revision" => Some(Self::Revision),
            "Route" => Some(Self::Route),
            _ => None,
        }
    }

    /// `None` for an object of another kind or version.
    pub fn of(object: &Value, api_version: &str) -> Option<Self> {
        Self::named(object["kind"].as_str()?).filter(|_| object["apiVersion"] == api_version)
    }
}
