//! The annotations through which the controller configures the proxies, and what else both derive from a KIngress.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{EBB_CLASS, HttpPath, Ingress, REDIRECTED, Rule, Tls, Visibility};
use crate::{keys, names, routing::PathRule};

/// The annotation that holds a list of [`Traffic`]. It is outside the spec so that a rollout disturbs no gateway.
pub const TRAFFIC: &str = "ebb.dev/traffic";

/// In the status: the class that the status describes. A change of class leaves the generation as it is.
pub const REPORTED_FOR: &str = "ebb.dev/class";
/// In the status: the class that was last ready. That class keeps serving until the new one is ready.
pub const LAST_READY: &str = "ebb.dev/last-ready-class";
/// In the status: an [`Upstream`] for each plain Service, by [`super::Backend::id`].
pub const UPSTREAMS: &str = "ebb.dev/upstreams";

/// Labels the copies of Secrets that the proxies read.
pub const CERTIFICATE: &str = "ebb.dev/certificate";

/// Knative's probe: a request with the first header is answered with the value of the second.
pub const PROBE_HEADER: &str = "k-network-probe";
pub const HASH_HEADER: &str = "k-network-hash";
/// An ingress replaces this value of [`HASH_HEADER`] with the hash of the KIngress that it serves.
pub const HASH_OVERRIDE: &str = "override";
/// In the answer to a probe: the address of the gateway that brought it, if the proxy refuses that gateway's requests.
pub const UNKNOWN_GATEWAY_HEADER: &str = "ebb-unknown-gateway";

/// A certificate's issuer asks for these paths without TLS.
pub const CHALLENGES: &str = "/.well-known/acme-challenge/";

/// Where the requests for some hosts go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub hosts: Vec<String>,
    pub splits: Vec<Split>,
    /// In place of splits: the requests go wherever those for this cluster-local host of the same namespace go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// Beside `alias`: the paths that go elsewhere, the longest prefix first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathRule>,
    /// Present while requests are routed by `Knative-Serving-Tag`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tagging: Option<Tagging>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tagging {
    /// The hosts belong to this tag.
    Own(String),
    /// The hosts are the Route's main ones, where the header chooses one of these tags.
    Among(Vec<Tag>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tag {
    pub name: String,
    pub revision: String,
    /// Whether no public request may choose it.
    pub hidden: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub revision: String,
    pub percent: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    /// An IP address, or the name in an ExternalName Service. Empty with `pods`.
    pub host: String,
    pub port: u16,
    pub h2c: bool,
    /// The ready endpoints of a headless Service. Its name is not used, since its owner can point that anywhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<Vec<SocketAddr>>,
}

impl Ingress {
    pub fn class(&self) -> &str {
        keys::INGRESS_CLASS.get(self.annotations()).unwrap_or_default()
    }

    /// The KIngress's class and, until that is ready, its previous class.
    pub fn classes(&self) -> BTreeSet<&str> {
        [self.class()].into_iter().chain(self.status_annotation(LAST_READY)).collect()
    }

    /// Whether the proxy serves its public hosts with no gateway in front.
    pub fn is_direct(&self) -> bool {
        self.classes().contains(EBB_CLASS)
    }

    /// Whether a certificate is for any host of this visibility.
    pub fn is_for(&self, tls: &Tls, visibility: Visibility) -> bool {
        let rules = self.spec.rules.iter().filter(|rule| rule.visibility == visibility);
        rules.flat_map(|rule| &rule.hosts).any(|host| tls.covers(host))
    }

    /// Whether the proxy needs this certificate. A gateway terminates TLS for public hosts, but not for the others.
    pub fn is_served_by_proxy(&self, tls: &Tls) -> bool {
        self.is_direct() || self.is_for(tls, Visibility::ClusterLocal)
    }

    /// An annotation of the status.
    pub fn status_annotation(&self, key: &str) -> Option<&str> {
        self.status.as_ref()?.common.annotations.get(key).map(String::as_str)
    }

    pub fn paths(&self) -> impl Iterator<Item = &HttpPath> {
        self.spec.rules.iter().flat_map(|rule| &rule.http.paths)
    }

    pub fn redirects(&self, rule: &Rule, path: &HttpPath) -> bool {
        self.spec.http_option == REDIRECTED
            && rule.visibility == Visibility::Public
            && !path.path.starts_with(CHALLENGES)
    }

    pub fn traffic(&self) -> serde_json::Result<Vec<Traffic>> {
        serde_json::from_str(self.annotations().get(TRAFFIC).map_or("[]", String::as_str))
    }

    pub fn upstreams(&self) -> BTreeMap<String, Upstream> {
        self.status_annotation(UPSTREAMS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The name of the Secret in ebb's namespace from which the proxies take this certificate.
    pub fn certificate_copy(&self, tls: &Tls) -> String {
        let parts =
            serde_json::json!([self.metadata.namespace, self.metadata.name, tls.secret_namespace, tls.secret_name]);
        format!("ebb-tls-{}", names::hash(parts.to_string()))
    }

    /// What Knative's probe expects: the digest of the spec as Go writes it, the namespace and the name.
    pub fn hash(&self) -> String {
        let mut text = serde_json::to_string(&self.spec).unwrap_or_default();
        for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
            text = text.replace(special, &format!("\\u{:04x}", u32::from(special)));
        }
        text.extend(self.namespace().into_iter().chain([self.name_any()]));
        hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
    }

    /// Differs between any two versions that a proxy would serve differently.
    pub fn fingerprint(&self) -> String {
        let (metadata, traffic) = (&self.metadata, self.annotations().get(TRAFFIC));
        let parts = serde_json::json!([
            metadata.uid,
            metadata.generation,
            self.is_direct(),
            traffic,
            self.status_annotation(UPSTREAMS)
        ]);
        names::hash(parts.to_string())
    }
}
