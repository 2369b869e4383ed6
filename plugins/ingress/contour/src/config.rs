//! `config-contour`.

use ebb_ingress_kit::{Settings, object_name};
use ebb_sdk::{Entries, Fault, ObjectName, parse_duration};
use serde::Deserialize;
use serde_json::{Map, Value};

pub struct Config {
    pub external: Installation,
    pub local: Option<Installation>,
    /// `NAMESPACE/NAME`. Contour needs a TLSCertificateDelegation for it.
    pub default_secret: Option<String>,
    pub idle_timeout: String,
    pub response_timeout: String,
    /// Passed on as it is, for Contour to check.
    pub cors: Option<Map<String, Value>>,
}

/// One installation of Contour.
pub struct Installation {
    pub class: String,
    pub service: ObjectName,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Visibility {
    #[serde(rename = "ExternalIP")]
    external: Option<RawInstallation>,
    #[serde(rename = "ClusterLocal")]
    local: Option<RawInstallation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawInstallation {
    class: String,
    service: String,
}

impl Config {
    pub fn read(entries: &Entries) -> Result<Self, Vec<Fault>> {
        Settings::read(entries, |settings| {
            let visibility: Visibility = settings.yaml("visibility").unwrap_or_default();
            let installation = |one: RawInstallation| Installation {
                service: settings.name("visibility", &one.service),
                class: one.class,
            };
            let default =
                || Installation { class: "contour-external".into(), service: object_name("contour-external", "envoy") };
            let timeout = |key| {
                let parse = |text: &str| (text == "infinity" || parse_duration(text).is_some()).then(|| text.into());
                settings.get(key, "a duration such as 60s, or infinity", parse).unwrap_or("infinity".into())
            };
            let secret =
                settings.text("default-tls-secret").inspect(|text| drop(settings.name("default-tls-secret", text)));
            Self {
                external: visibility.external.map_or_else(default, installation),
                local: visibility.local.map(installation),
                default_secret: secret.map(Into::into),
                idle_timeout: timeout("timeout-policy-idle"),
                response_timeout: timeout("timeout-policy-response"),
                cors: settings.yaml("cors-policy"),
            }
        })
    }
}
