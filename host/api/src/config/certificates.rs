use serde::{Deserialize, Serialize};

use super::{Reader, rules::Rule};

/// `issuerRef` in `config-certmanager`: who signs the certificates of public hosts.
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
    pub(super) fn read(reader: &Reader) -> Option<Self> {
        let expected = "YAML such as {kind: ClusterIssuer, name: letsencrypt}";
        reader.get(&["issuerRef"], Rule(expected, |text| serde_saphyr::from_str(text).ok()))
    }
}
