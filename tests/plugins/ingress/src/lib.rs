//! An ingress translator that returns a ConfigMap for each host.

use ebb_sdk::{
    Entries, Failure, Fault, Kind,
    ingress::{self, Gateway, Input, Needs, Output, Read, Translator},
    lookup,
};

struct Minimal;

impl Translator for Minimal {
    fn configure(configuration: &Entries) -> Result<Needs, Vec<Fault>> {
        let Some((_, name)) = lookup(configuration, &["gateway"]) else {
            return Err(vec![Fault { key: "gateway".into(), message: "must be set".into() }]);
        };
        let kind = Kind { api_version: "v1".into(), kind: "Service".into() };
        Ok(Needs { reads: vec![Read { kind, namespace: None, name: Some(name.into()) }] })
    }

    fn translate(input: &Input) -> Result<Output, Failure> {
        let Some(rule) = input.kingress.rules.first() else {
            return Err(Failure { reason: "NoRules".into(), message: "add a rule".into() });
        };
        let object = |host| format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{host}"}}}}"#);
        Ok(Output {
            objects: rule.hosts.iter().map(object).collect(),
            secrets: vec![],
            xds: vec![],
            gateways: vec![Gateway { service: input.kingress.name.clone(), visibility: rule.visibility }],
            rejected: None,
        })
    }
}

ingress::export!(Minimal);
