//! An ingress translator that returns a ConfigMap for each host, and whatever else the annotations tell it to.

use ebb_sdk::{
    Entries, Failure, Fault, Kind, ObjectName,
    ingress::{self, Gateway, Input, Needs, Output, Read, SecretCopy, Translator},
    lookup,
};

struct Minimal;

impl Translator for Minimal {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        let Some((_, name)) = lookup(configuration, &["gateway"]) else {
            return Err(vec![Fault { key: "gateway".into(), message: "must be set".into() }]);
        };
        let kind = lookup(configuration, &["read"]).map_or("Service", |(_, kind)| kind);
        let kind = Kind { api_version: "v1".into(), kind: kind.into() };
        Ok(Needs {
            reads: vec![Read { kind, namespace: None, name: Some(name.into()) }],
            endpoints: false,
            xds: vec![],
        })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let Some(rule) = input.kingress.rules.first() else {
            return Err(Failure { reason: "NoRules".into(), message: "add a rule".into() });
        };
        let annotation = |key| lookup(&input.kingress.annotations, &[key]).map(|(_, value)| value);
        assert!(annotation("trap").is_none(), "told to trap");
        let object = |host| format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{host}"}}}}"#);
        let copy = annotation("copy").and_then(|secret| secret.split_once('/')).map(|(namespace, name)| SecretCopy {
            source: ObjectName { namespace: namespace.into(), name: name.into() },
            destination: input.kingress.name.clone(),
        });
        Ok(Output {
            objects: rule.hosts.iter().map(object).chain(annotation("object").map(Into::into)).collect(),
            secrets: copy.into_iter().collect(),
            xds: vec![],
            xds_secrets: vec![],
            gateways: vec![Gateway {
                service: input.kingress.name.clone(),
                visibility: rule.visibility,
                proxy_protocol: false,
            }],
            rejected: None,
        })
    }
}

ingress::export!(Minimal);
