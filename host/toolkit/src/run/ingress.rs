//! Calls an ingress plugin, with the WIT's input or with a KIngress as `kubectl get` prints it.

use anyhow::{anyhow, bail, ensure};
use ebb_api::{faults::Faults, ingress::Ingress, validation};
use ebb_client::output;
use ebb_plugins::classes::kingress::{self, Findings};
use ebb_sandbox::ingress::{Input, Translator};
use kube::Resource;
use serde_json::{Value, json};

use super::results::{objects, refusal};
use crate::{component::echo_prints, input};

/// `set` changes the plugin's configuration.
pub fn read(given: Value, set: &[(String, String)]) -> anyhow::Result<Input> {
    let (ingress, given) =
        if given.get("kind").is_some() { (Some(resource(given)?), Value::Null) } else { (None, given) };
    let mut input: Input = input::complete(plain_ingress(), given)?;
    input::set(&mut input.configuration, set);
    if let Some(ingress) = ingress {
        let hash = kingress::hash(&ingress, Some(&input.configuration));
        input.kingress = kingress::convert(&ingress, &hash, &Findings::default());
    }
    Ok(input)
}

fn resource(mut given: Value) -> anyhow::Result<Ingress> {
    if let Some(items) = given.get_mut("items").and_then(Value::as_array_mut) {
        let count = items.len();
        ensure!(count == 1, "it lists {count} objects; choose one, as in `kubectl get kingress NAME -o yaml`");
        given = items.remove(0);
    }
    let text = |field: &str| given[field].as_str().unwrap_or_default();
    let (kind, version) = (text("kind"), text("apiVersion"));
    if kind != "Ingress" || version != Ingress::api_version(&()) {
        bail!("it is a {kind:?} of {version:?}, and no KIngress; `kubectl get kingress NAME -o yaml` prints one");
    }
    let mut ingress: Ingress = serde_path_to_error::deserialize(given).map_err(|error| anyhow!("{error}"))?;
    ensure!(ingress.metadata.name.as_ref().is_some_and(|name| !name.is_empty()), "it has no metadata.name");
    ingress.metadata.namespace.get_or_insert("default".into());
    let faults = Faults::default();
    validation::check_ingress(&ingress, &faults.root());
    faults.into_result().map_err(|faults| anyhow!("{faults}"))?;
    Ok(ingress)
}

pub fn translate(translator: &Translator, input: &Input) -> anyhow::Result<()> {
    echo_prints(|| translator.configure(&input.configuration))?.map_err(refusal)?;
    let answer = echo_prints(|| translator.translate(input))?;
    let answer =
        answer.map_err(|failure| anyhow!(output::one_line(&format!("{}: {}", failure.reason, failure.message))))?;
    let mut shown = json!(answer);
    shown["objects"] = objects(&answer.objects)?;
    output::print_json(&shown)
}

fn plain_ingress() -> Value {
    let name = |name| json!({"namespace": "default", "name": name});
    let split = json!({"service": name("ebb-gateway"), "port": 80, "protocol": "Http1", "endpoints": [], "percent": 100, "set_headers": []});
    let path = json!({
        "prefix": "/", "match_headers": [], "rewrite_host": null, "set_headers": [], "redirect_to_https": false, "splits": [split],
    });
    let rule = json!({"hosts": ["hello.default.example.com"], "visibility": "External", "paths": [path]});
    let kingress =
        json!({"name": name("hello"), "uid": "", "labels": [], "annotations": [], "rules": [rule], "tls": []});
    json!({"kingress": kingress, "configuration": [], "cluster_domain": "cluster.local", "observed": [], "written": []})
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::ingress::Protocol;

    use super::*;

    fn kingress() -> Value {
        let split = json!({"serviceName": "ebb-gateway", "serviceNamespace": "team", "servicePort": 81});
        json!({
            "apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "Ingress",
            "metadata": {"name": "shop", "namespace": "team"},
            "spec": {"rules": [{"hosts": ["shop.example.com"], "http": {"paths": [{"splits": [split]}]}}]},
        })
    }

    #[test]
    fn a_kingress_gets_its_probe_path_alone_or_in_a_list() {
        let set = [("gateway".to_owned(), "edge/envoy".to_owned())];
        let input = read(kingress(), &set).unwrap();
        assert_eq!(input, read(json!({"kind": "List", "items": [kingress()]}), &set).unwrap());
        let [probe, path] = &input.kingress.rules[0].paths[..] else { panic!("{input:?}") };
        assert_eq!((&*probe.match_headers[0].0, path.splits[0].protocol), ("K-Network-Hash", Protocol::H2c));
        assert_eq!(input.configuration, set);
    }

    #[test]
    fn anything_else_is_named() {
        let changed = |pointer: &str, value: Value| {
            let mut given = kingress();
            *given.pointer_mut(pointer).unwrap() = value;
            given
        };
        for (given, expected) in [
            (json!({"kind": "List", "items": [kingress(), kingress()]}), "it lists 2 objects"),
            (changed("/apiVersion", json!("networking.k8s.io/v1")), "\"networking.k8s.io/v1\", and no KIngress"),
            (changed("/metadata/name", Value::Null), "it has no metadata.name"),
            (changed("/spec/rules/0/hosts", json!("shop")), "spec.rules[0].hosts"),
            (changed("/spec/rules/0/hosts/0", json!("a b")), "spec.rules[0].hosts"),
        ] {
            let message = read(given, &[]).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
