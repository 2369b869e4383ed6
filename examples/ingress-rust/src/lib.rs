//! An ingress class for a gateway of your own: one EdgeRoute for each public rule of a KIngress.

use ebb_sdk::{
    Entries, Failure, Fault, ObjectName,
    ingress::{self, Gateway, Input, Needs, Output, Path, Translator, Visibility},
    lookup,
};
use serde_json::{Value, json};

struct Edge;

impl Translator for Edge {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        gateway(configuration).map_err(|message| vec![Fault { key: "gateway".into(), message }])?;
        Ok(Needs { reads: vec![], endpoints: false, xds: vec![] })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let service =
            gateway(&input.configuration).map_err(|message| Failure { reason: "NoGateway".into(), message })?;
        let public = input.kingress.rules.iter().filter(|rule| rule.visibility == Visibility::External);
        let routes = public.enumerate().map(|(index, rule)| {
            let metadata = json!({"name": format!("{}-{index}", input.kingress.name.name)});
            let spec = json!({"hosts": rule.hosts, "paths": Vec::from_iter(rule.paths.iter().map(path))});
            json!({"apiVersion": "example.com/v1", "kind": "EdgeRoute", "metadata": metadata, "spec": spec}).to_string()
        });
        Ok(Output {
            objects: routes.collect(),
            secrets: vec![],
            xds: vec![],
            xds_secrets: vec![],
            gateways: vec![Gateway { service, visibility: Visibility::External, proxy_protocol: false }],
            rejected: None,
        })
    }
}

fn gateway(configuration: &Entries) -> Result<ObjectName, String> {
    let parts = lookup(configuration, &["gateway"]).and_then(|(_, value)| value.split_once('/'));
    let (namespace, name) = parts.ok_or("must be the gateway's Service, as NAMESPACE/NAME")?;
    Ok(ObjectName { namespace: namespace.into(), name: name.into() })
}

/// ebb's probes pass only if the gateway matches and sets the headers.
fn path(path: &Path) -> Value {
    let backends = path.splits.iter().map(|split| {
        json!({"service": split.service.name, "port": split.port, "weight": split.percent, "set": split.set_headers})
    });
    json!({"prefix": path.prefix, "match": path.match_headers, "set": path.set_headers, "to": Vec::from_iter(backends)})
}

ingress::export!(Edge);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_the_gateways_service() {
        let configure = |value: &str| Edge::configure(&vec![("gateway".into(), value.into())]);
        assert!(configure("edge/envoy").is_ok());
        assert_eq!(configure("envoy").unwrap_err()[0].key, "gateway");
    }
}
