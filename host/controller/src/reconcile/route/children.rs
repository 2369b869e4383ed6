//! The objects that a Route owns.

use ebb_api::{
    ingress::{Ingress, Split, Tag, Tagging, Traffic, Visibility},
    keys,
    serving::{Route, TrafficTarget},
};
use ebb_kube::owners::child_of;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde_json::json;

use super::endpoints::Endpoints;
use crate::{
    context::Context,
    reconcile::{
        certificates::Provision,
        exposure, {self},
    },
};

/// Has the endpoints whose names are `held`.
pub fn ingress(
    context: &Context,
    route: &Route,
    targets: &[TrafficTarget],
    endpoints: &Endpoints,
    held: &[&str],
    provision: &Provision,
) -> serde_json::Result<Ingress> {
    let namespace = route.namespace().unwrap_or_default();
    let split = |target: &TrafficTarget, percent: i64| Split {
        revision: target.revision().unwrap_or_default().into(),
        percent: percent.clamp(0, 100) as u8,
    };
    let shares =
        targets.iter().map(|target| split(target, target.percent.unwrap_or(0))).filter(|split| split.percent > 0);
    let tagged =
        targets.iter().filter_map(|target| Some((target.tag()?, endpoints.tagged.get(target.tag()?)?, target)));
    let tags = tagged.clone().map(|(name, endpoint, target)| Tag {
        name: name.into(),
        revision: target.revision().unwrap_or_default().into(),
        hidden: endpoint.is_hidden,
    });
    let main = (&endpoints.main, shares.collect(), Tagging::Among(tags.collect()));
    let tagged = tagged.map(|(name, endpoint, target)| (endpoint, vec![split(target, 100)], Tagging::Own(name.into())));
    let routes_by_tag = context.cluster.config().features.routes_by_tag;

    let (mut rules, mut traffic) = (Vec::new(), Vec::new());
    let rule = |hosts, visibility| exposure::rule(hosts, visibility, exposure::paths_to_proxy(&namespace, visibility));
    let all = [main].into_iter().chain(tagged);
    for (endpoint, splits, tagging) in all.filter(|(endpoint, ..)| held.contains(&endpoint.name.as_str())) {
        rules.push(rule(endpoint.local_hosts.to_vec(), Visibility::ClusterLocal));
        rules.extend(endpoint.public_host.clone().map(|host| rule(vec![host], Visibility::Public)));
        let hosts = endpoint.local_hosts.iter().chain(&endpoint.public_host).cloned().collect();
        traffic.push(Traffic { hosts, splits, alias: None, tagging: routes_by_tag.then_some(tagging) });
    }
    let labels = reconcile::labels(route, [(keys::ROUTE, route.name_any()), (keys::ROUTE_NAMESPACE, namespace)]);
    exposure::ingress(context, route, labels, rules, &traffic, provision)
}

/// Makes `NAME.NAMESPACE` resolve to `gateway`, which is the proxy unless the class has a local gateway.
///
/// A label or an annotation that the Route loses stays on `current`: Knative's conformance suite requires it.
pub fn core_service(
    route: &Route,
    name: &str,
    current: Option<&core::Service>,
    gateway: &str,
) -> serde_json::Result<core::Service> {
    /// The keys of the labels and of the annotations that came from the Route, since other tools' are not ebb's to apply.
    const INHERITED: &str = "ebb.dev/inherited";

    let (mut labels, mut annotations) =
        (reconcile::labels(route, [(keys::ROUTE, route.name_any())]), route.annotations().clone());
    if let Some(current) = current {
        let noted = current.annotations().get(INHERITED).and_then(|json| serde_json::from_str(json).ok());
        let noted: [Vec<String>; 2] = noted.unwrap_or_default();
        for ((wanted, found), keys) in
            [(&mut labels, current.labels()), (&mut annotations, current.annotations())].into_iter().zip(noted)
        {
            for (key, value) in keys.iter().filter_map(|key| found.get_key_value(key)) {
                wanted.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
    }
    // On a core Service this label is the user's to set.
    labels.retain(|key, _| !keys::VISIBILITY.contains(key));
    annotations.remove(INHERITED);
    let noted = [&labels, &annotations].map(|entries| Vec::from_iter(entries.keys()));
    annotations.insert(INHERITED.into(), json!(noted).to_string());
    let spec = serde_json::from_value(json!({
        "type": "ExternalName",
        "externalName": gateway,
        "ports": [{"name": "http2", "port": 80, "protocol": "TCP", "appProtocol": "kubernetes.io/h2c"}],
    }))?;
    Ok(core::Service { metadata: child_of(route, name, labels, annotations), spec, status: None })
}
