//! The hosts at which a Route and each of its tags answer.

use std::{collections::BTreeMap, sync::Arc};

use ebb_api::{
    keys, names,
    serving::{Route, TrafficTarget},
};
use ebb_kube::{Cluster, Key};
use k8s_openapi::api::core::v1 as core;
use kube::{Resource, ResourceExt};

/// The Route itself, or one of its tags.
pub struct NameHosts {
    /// Also the name of its core Service.
    pub name: String,
    /// The shortest first.
    pub local_hosts: [String; 3],
    pub public_host: Option<String>,
    /// Whether its core Service has the label that makes it private.
    pub is_hidden: bool,
}

impl NameHosts {
    pub fn local_host(&self) -> &str {
        &self.local_hosts[2]
    }
}

pub struct Endpoints {
    pub main: NameHosts,
    pub tagged: BTreeMap<String, NameHosts>,
    /// Whether the Route is private though nobody asked for that.
    pub lacks_domain: bool,
}

impl Endpoints {
    /// A label on one of `services` makes its endpoint private. `fallback` is for when `config-domain` has no domain.
    pub fn new(
        cluster: &Cluster,
        route: &Route,
        traffic: &[TrafficTarget],
        services: &[Arc<core::Service>],
        fallback: Option<&str>,
    ) -> Result<Self, String> {
        let (config, environment) = (cluster.config(), &cluster.environment);
        let namespace = route.namespace().unwrap_or_default();
        let found = config.domains.find(route.labels()).or(fallback);
        // As in Knative, choosing the cluster's domain in `config-domain` makes a Route private.
        let is_cluster_domain = |domain: &&str| {
            domain
                .strip_prefix("svc.")
                .is_some_and(|rest| rest == environment.cluster_domain || rest == "cluster.local")
        };
        let domain = found.filter(|domain| !is_cluster_domain(domain) && !is_private(route));

        let endpoint = |name: String| {
            let is_hidden = services.iter().any(|service| service.name_any() == name && is_private(&**service));
            let public_host =
                domain.filter(|_| !is_hidden).map(|domain| config.network.host(&route.metadata, &name, domain));
            let public_host = public_host.map(|host| checked(host, "domain-template", names::is_host)).transpose()?;
            if let Some(claim) = public_host.as_ref().and_then(|host| cluster.claims.get(&Key::new("", host)))
                && claim.spec.namespace != namespace
            {
                return Err(format!("A ClusterDomainClaim gives the host {} to another namespace.", claim.name_any()));
            }
            let local_hosts = [
                format!("{name}.{namespace}"),
                format!("{name}.{namespace}.svc"),
                environment.service_host(&namespace, &name),
            ];
            Ok::<_, String>(NameHosts { name, local_hosts, public_host, is_hidden })
        };
        let mut tagged = BTreeMap::new();
        for tag in traffic.iter().filter_map(TrafficTarget::tag) {
            let name = config.network.tagged_name(&route.metadata, tag).map(|name| names::child(&name, ""));
            tagged.insert(tag.into(), endpoint(checked(name, "tag-template", names::is_service_name)?)?);
        }
        Ok(Self { main: endpoint(route.name_any())?, tagged, lacks_domain: found.is_none() && !is_private(route) })
    }

    pub fn all(&self) -> impl Iterator<Item = &NameHosts> {
        [&self.main].into_iter().chain(self.tagged.values())
    }
}

/// Either spelling is enough, whatever the other says.
fn is_private(object: &impl Resource) -> bool {
    object.labels().iter().any(|(key, value)| keys::VISIBILITY.contains(key) && value == keys::CLUSTER_LOCAL)
}

fn checked(rendered: Result<String, String>, template: &str, is_valid: fn(&str) -> bool) -> Result<String, String> {
    match rendered {
        Ok(name) if is_valid(&name) => Ok(name),
        Ok(name) => Err(format!(
            "The {template} of config-network gives {name:?}, which is no valid name: each part must be 1 to 63 lower-case \
             letters, digits and hyphens."
        )),
        Err(error) => Err(format!("The {template} of config-network fails for this Route: {error}")),
    }
}
