use serde::{Deserialize, Serialize};

use super::{
    Reader,
    rules::{self, Rule},
};

/// The key for the issuer of cluster-local hosts.
pub const LOCAL_ISSUER: &str = "clusterLocalIssuerRef";

/// An entry of `config-certmanager`: who signs certificates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
}

impl Issuer {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_saphyr::from_str(text.trim()).ok()
    }

    pub(super) fn read(reader: &Reader) -> Option<Self> {
        reader.get(&["issuerRef"], Rule("YAML such as {kind: ClusterIssuer, name: letsencrypt}", Self::parse))
    }

    /// The default is Knative's. `None` for a value that cannot be read, which must not take `issuerRef` out of force.
    pub(super) fn read_local(reader: &Reader) -> Option<Self> {
        match reader.get(&[LOCAL_ISSUER], rules::TEXT).filter(|text| !text.is_empty()) {
            Some(text) => Self::parse(&text),
            None => {
                Some(Self { name: "knative-selfsigned-issuer".into(), kind: Some("ClusterIssuer".into()), group: None })
            }
        }
    }
}
