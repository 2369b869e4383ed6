//! What differs between installs, and stays the same while the controller runs.

use std::sync::Arc;

use kube::Client;

use crate::{
    authorizer::{AccessReviews, Authorizer},
    usage::{KubernetesMeter, UsageMeter},
};

const CLUSTER_AUTHORITY: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

pub struct Environment {
    /// Usually `cluster.local`.
    pub cluster_domain: String,
    /// The image with `/ebb-pod`, for new revisions.
    pub helper_image: String,
    /// For the Routes that `config-domain` has no domain for.
    pub default_domain: Option<String>,
    /// The port of plain public URLs.
    pub http_port: u16,
    /// `None` if nothing listens for HTTPS.
    pub https_port: Option<u16>,
    pub capabilities: Capabilities,
}

/// What the platform under ebb can do. A reconciler asks for one of these, and never whether it runs on Kubernetes.
pub struct Capabilities {
    pub authorizer: Arc<dyn Authorizer>,
    pub usage_meter: Arc<dyn UsageMeter>,
    /// Whether the API serves HorizontalPodAutoscalers.
    pub has_hpas: bool,
    /// Whether a pod runs the helper's container. Otherwise the node does the helper's job.
    pub runs_helpers: bool,
    /// Whether all pods have one address, so that the annotation `ebb.dev/host-port` gives each one's port.
    pub pods_share_address: bool,
    /// Whether a pod has a node, a network identity and a service account of its own, and webhooks may change it.
    pub isolates_pods: bool,
    /// Whether a node may have its own access to registries, and reports the digest of each image that it pulls.
    pub reports_image_digests: bool,
    /// Whether a pod's requests reserve a part of its node.
    pub reserves_resources: bool,
    /// Whether ebb itself runs in Deployments.
    pub has_own_deployments: bool,
    /// The ingress class of every Route and DomainMapping, where no gateway can run.
    pub forced_ingress_class: Option<&'static str>,
    /// The default of `autocreate-cluster-domain-claims`.
    pub creates_domain_claims: bool,
    /// Whether a Plugin's source may be a file.
    pub reads_local_files: bool,
    /// The names of the proxies that are not pods, and are always ready.
    pub static_proxies: Vec<String>,
}

impl Environment {
    /// The full name of a core Service.
    pub fn service_host(&self, namespace: &str, name: &str) -> String {
        format!("{name}.{namespace}.svc.{}", self.cluster_domain)
    }
}

impl Capabilities {
    pub fn of_kubernetes(client: &Client) -> Self {
        Self {
            authorizer: Arc::new(AccessReviews(client.clone())),
            usage_meter: Arc::new(KubernetesMeter::new(client.clone(), CLUSTER_AUTHORITY.into())),
            has_hpas: true,
            runs_helpers: true,
            pods_share_address: false,
            isolates_pods: true,
            reports_image_digests: true,
            reserves_resources: true,
            has_own_deployments: true,
            forced_ingress_class: None,
            creates_domain_claims: false,
            reads_local_files: false,
            static_proxies: Vec::new(),
        }
    }
}
