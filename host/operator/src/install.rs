//! The plain install: the definitions from the types, and the files of `install/` with the images filled in.

use ebb_api::{SYSTEM_NAMESPACE, config::MAPS, crd};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    object::{self, containers_mut},
    resource::{KnativeEventing, KnativeServing},
};

pub const OPERATOR: &str = "ebb-operator";
const OPERATOR_METRICS: &str = "ebb-operator-metrics";

const EBB_YAML: &str = include_str!("install/ebb.yaml");

#[derive(Clone)]
pub struct Install {
    pub image: String,
    pub envoy_image: String,
}

impl Install {
    /// Every object except the CRDs and the gateways.
    pub fn objects(&self) -> Vec<Value> {
        let mut objects = self.read(EBB_YAML);
        // The config maps are empty, so that applying again undoes no setting. They go right after the Namespace.
        let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": SYSTEM_NAMESPACE}});
        objects.splice(1..1, MAPS.map(map).map(labelled));
        objects.extend(self.read(include_str!("install/metrics.yaml")));
        objects.extend(self.read(include_str!("install/operator.yaml")));
        objects
    }

    pub(crate) fn read(&self, yaml: &str) -> Vec<Value> {
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("the install's files are YAML");
        for container in objects.iter_mut().flat_map(containers_mut) {
            container["image"] = json!(if container["name"] == "envoy" { &self.envoy_image } else { &self.image });
            for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
                match object::text(&variable["name"]) {
                    "EBB_HELPER_IMAGE" | "EBB_IMAGE" => variable["value"] = json!(self.image),
                    "EBB_ENVOY_IMAGE" => variable["value"] = json!(self.envoy_image),
                    _ => {}
                }
            }
        }
        objects.into_iter().map(labelled).collect()
    }
}

pub fn labelled(mut object: Value) -> Value {
    object["metadata"]["labels"]["app.kubernetes.io/name"] = "ebb".into();
    object
}

pub fn definitions() -> Vec<Value> {
    let operators = [KnativeServing::crd(), KnativeEventing::crd()].map(|mut definition| {
        crd::trim_schemas(&mut definition);
        let mut definition = json!(definition);
        let version = &mut definition["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"].as_object_mut().map(|root| root.remove("required"));
        let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
        let columns = [("Version", ".status.version".into()), ("Ready", ready("status")), ("Reason", ready("reason"))];
        version["additionalPrinterColumns"] =
            json!(columns.map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path})));
        // One schema has the spellings of both versions, so nothing needs converting.
        let mut v1alpha1 = version.clone();
        (v1alpha1["name"], v1alpha1["storage"]) = ("v1alpha1".into(), false.into());
        definition["spec"]["versions"] = json!([version.take(), v1alpha1]);
        definition
    });
    crd::all().iter().map(|definition| json!(definition)).chain(operators).map(labelled).collect()
}

/// Knative Eventing brings definitions, roles and webhooks. Whoever may create those can do anything.
pub fn admin_binding() -> Value {
    labelled(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "ebb-operator-admin"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": OPERATOR, "namespace": SYSTEM_NAMESPACE}],
    }))
}

/// Whether this object belongs to the operator, so that `--no-operator` leaves it out.
pub fn belongs_to_operator(object: &Value) -> bool {
    let name = object::name(object);
    [OPERATOR, OPERATOR_METRICS].contains(&name) || name.ends_with(".operator.knative.dev")
}

/// Whether the operator writes this object of the plain install. It never changes CRDs, roles or webhooks.
pub fn is_managed(object: &Value) -> bool {
    matches!(object::kind(object), "ConfigMap" | "Deployment" | "Service") && !belongs_to_operator(object)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_install_without_the_operator_gives_its_account_nothing() {
        let objects = super::Install { image: String::new(), envoy_image: String::new() }.objects();
        for object in objects.iter().filter(|object| !object["subjects"].is_null()) {
            let is_for_operator = object["subjects"].to_string().contains(super::OPERATOR);
            assert_eq!(super::belongs_to_operator(object), is_for_operator, "{object}");
        }
    }

    #[test]
    fn webhook_guards_every_config_map() {
        for name in super::MAPS {
            assert!(super::EBB_YAML.contains(&format!("'{name}'")), "{name}");
        }
    }
}
