//! `config-contour`.

use ebb_ingress_kit::{Settings, object_name};
use ebb_sdk::{Entries, Fault, ObjectName, parse_duration};
use serde::Deserialize;
use serde_json::{Map, Value};

pub struct Config {
    pub external: Layer,
    pub local: Option<Layer>,
    /// `NAMESPACE/NAME`, which must be delegated.
    pub default_secret: Option<String>,
    pub idle_timeout: String,
    pub response_timeout: String,
    /// Contour checks it.
    pub cors: Option<Map<String, Value>>,
}

/// One installation of Contour.
pub struct Layer {
    pub class: String,
    pub service: ObjectName,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Visibility {
    #[serde(rename = "ExternalIP")]
    external: Option<Listed>,
    #[serde(rename = "ClusterLocal")]
    local: Option<Listed>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listed {
    class: String,
    service: String,
}

impl Config {
    pub fn read(entries: &Entries) -> Result<Self, Vec<Fault>> {
        Settings::read(entries, |settings| {
            let visibility: Visibility = settings.yaml("visibility").unwrap_or_default();
            let layer = |one: Listed| Layer { service: settings.name("visibility", &one.service), class: one.class };
            let usual =
                || Layer { class: "contour-external".into(), service: object_name("contour-external", "envoy") };
            let timeout = |key| {
                let parse = |text: &str| (text == "infinity" || parse_duration(text).is_some()).then(|| text.into());
                settings.get(key, "a duration such as 60s, or infinity", parse).unwrap_or("infinity".into())
            };
            let secret =
                settings.text("default-tls-secret").inspect(|text| drop(settings.name("default-tls-secret", text)));
            Self {
                external: visibility.external.map_or_else(usual, layer),
                local: visibility.local.map(layer),
                default_secret: secret.map(Into::into),
                idle_timeout: timeout("timeout-policy-idle"),
                response_timeout: timeout("timeout-policy-response"),
                cors: settings.yaml("cors-policy"),
            }
        })
    }
}
