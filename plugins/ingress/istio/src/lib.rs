//! The class `istio`: VirtualServices for the gateways and for the mesh, and a Gateway for a KIngress with TLS.

mod config;
mod mesh;
mod routes;

use config::{Config, GatewayConfig};
use ebb_ingress_kit::{child_name, hash, invalid_configuration, kind, object, object_name, objects_of_kind, output};
use ebb_sdk::{
    Entries, Failure, Fault,
    ingress::{self, Gateway, Input, Needs, Output, Read, SecretCopy, Translator, Visibility},
};
use serde_json::{Value, json};

const NETWORKING: &str = "networking.istio.io/v1";

struct Istio;

impl Translator for Istio {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        let config = Config::read(configuration)?;
        let services = config.external.iter().map(|entry| Read {
            kind: kind("v1", "Service"),
            namespace: Some(entry.service.namespace.clone()),
            name: Some(entry.service.name.clone()),
        });
        Ok(Needs { reads: services.chain(mesh::reads(&config)).collect(), endpoints: false, xds: vec![] })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let (config, kingress) = (Config::read(&input.configuration).map_err(invalid_configuration)?, &input.kingress);
        let (external, local) = config.choose(&kingress.labels);
        let (mut objects, mut secrets) = (Vec::new(), Vec::new());
        let mut public: Vec<_> = external.iter().map(|entry| entry.gateway.clone()).collect();
        for entry in external.iter().filter(|_| !kingress.tls.is_empty()) {
            let name = child_name(&kingress.name.name, &format!("-{:.8}", hash(&entry.gateway)));
            public.push(format!("{}/{name}", kingress.name.namespace));
            objects.push(object(NETWORKING, "Gateway", &name, kingress, tls_gateway(input, entry, &mut secrets)));
        }

        let private: Vec<_> = local.iter().map(|entry| entry.gateway.clone()).collect();
        for (suffix, public, private) in [("-ingress", &public[..], &private[..]), ("-mesh", &[], &["mesh".into()])] {
            let spec = routes::virtual_service(input, public, private);
            let name = child_name(&kingress.name.name, suffix);
            objects.extend(spec.map(|spec| object(NETWORKING, "VirtualService", &name, kingress, spec)));
        }

        let gateway = |visibility| {
            move |entry: &&GatewayConfig| Gateway { service: entry.service.clone(), visibility, proxy_protocol: false }
        };
        let gateways = external
            .iter()
            .map(gateway(Visibility::External))
            .chain(local.iter().map(gateway(Visibility::ClusterLocal)));
        let lacks_gateway =
            external.is_empty() && kingress.rules.iter().any(|rule| rule.visibility == Visibility::External);
        let no_gateway = lacks_gateway.then(|| Failure {
            reason: "NoGateway".into(),
            message: "No external gateway in config-istio takes these labels; add one, or make this cluster-local."
                .into(),
        });
        Ok(Output {
            secrets,
            gateways: gateways.collect(),
            rejected: no_gateway.or_else(|| mesh::strict_mtls_failure(input)),
            ..output(objects)
        })
    }
}

/// Istio reads a gateway's certificates only from the namespace of its pods.
fn tls_gateway(input: &Input, entry: &GatewayConfig, copies: &mut Vec<SecretCopy>) -> Value {
    let kingress = &input.kingress;
    let servers = kingress.tls.iter().enumerate().map(|(index, tls)| {
        let (kingress_name, source) = (&kingress.name, tls.secret.clone());
        let name = format!(
            "ebb-tls-{}",
            hash(&format!("{}/{} {}/{}", kingress_name.namespace, kingress_name.name, source.namespace, source.name))
        );
        copies.push(SecretCopy { source, destination: object_name(&entry.service.namespace, &name) });
        json!({
            // Only this namespace's VirtualServices may use the certificate.
            "hosts": Value::from_iter(tls.hosts.iter().map(|host| format!("./{host}"))),
            "port": {"name": format!("https-{}-{index}", hash(&name)), "number": 443, "protocol": "HTTPS"},
            "tls": {"mode": "SIMPLE", "credentialName": name, "minProtocolVersion": "TLSV1_2"},
        })
    });
    let servers = Value::from_iter(servers);
    let service = objects_of_kind(&input.observed, "Service").find(|service| {
        service["metadata"]["namespace"] == *entry.service.namespace
            && service["metadata"]["name"] == *entry.service.name
    });
    let selector = service.map(|service| service["spec"]["selector"].clone()).filter(Value::is_object);
    json!({"selector": selector.unwrap_or(json!({"istio": "ingressgateway"})), "servers": servers})
}

ingress::export!(Istio);
