//! KnativeServing and KnativeEventing, spelled as Knative's operator has them.

use std::{borrow::Cow, collections::BTreeMap};

use ebb_api::{Entries, status::Status};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

/// JSON that is copied into another object. The API server validates it there, in the dry run before any change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RawObject(pub Map<String, Value>);

impl JsonSchema for RawObject {
    fn schema_name() -> Cow<'static, str> {
        "RawObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// How ebb is installed and configured.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.knative.dev", version = "v1beta1", kind = "KnativeServing", namespaced)]
#[kube(doc = "The configuration of ebb. It counts only in the namespace knative-serving.", status = "InstallStatus")]
#[serde(default, rename_all = "kebab-case")]
pub struct KnativeServingSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    /// A ConfigMap or a Secret with the CAs of registries.
    pub controller_custom_certs: Option<Certificates>,
    /// Without it, Istio is used if its gateway's Service exists, and otherwise the proxy alone.
    pub ingress: Option<Ingresses>,
    /// The spelling of ingress.istio.knative-ingress-gateway in v1alpha1.
    pub knative_ingress_gateway: Option<Gateway>,
    /// The spelling of ingress.istio.knative-local-gateway in v1alpha1.
    pub cluster_local_gateway: Option<Gateway>,
    /// securityGuard is refused.
    pub security: Option<RawObject>,
}

/// How Knative Eventing is installed and configured.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "operator.knative.dev", version = "v1beta1", kind = "KnativeEventing", namespaced)]
#[kube(doc = "Installs Knative Eventing. It counts only in the namespace knative-eventing.", status = "InstallStatus")]
#[serde(default, rename_all = "camelCase")]
pub struct KnativeEventingSpec {
    #[serde(flatten)]
    pub common: CommonSpec,
    pub default_broker_class: String,
    /// inclusion or exclusion.
    pub sink_binding_selection_mode: String,
    /// By name: ceph, github, gitlab, kafka, rabbitmq or redis.
    pub source: BTreeMap<String, Switch>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CommonSpec {
    /// The release to run. It moves by one minor version at a time.
    pub version: String,
    /// Applied in order, in place of the release's own.
    pub manifests: Vec<ManifestUrl>,
    /// Applied in order, after the others.
    pub additional_manifests: Vec<ManifestUrl>,
    /// The entries of config maps, by the map's name, with or without config- in front.
    pub config: BTreeMap<String, Entries>,
    pub registry: Registry,
    #[serde(rename = "high-availability")]
    pub high_availability: Option<Replicas>,
    pub workloads: Vec<Workload>,
    /// The older name of workloads.
    pub deployments: Vec<Workload>,
    /// Requests and limits, by the container's name alone.
    pub resources: Vec<Resources>,
    pub services: Vec<Service>,
    /// Each has a name, and the fields of a PodDisruptionBudget's spec.
    pub pod_disruption_budgets: Vec<RawObject>,
    pub namespace: Metadata,
    /// Is refused: the operator installs only on its own cluster.
    pub cluster_profile_ref: Option<RawObject>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ManifestUrl {
    /// HTTPS, or HTTP with #sha256=CHECKSUM at its end. ${VERSION} stands for spec.version.
    #[serde(rename = "URL")]
    pub url: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Registry {
    /// Every image, with ${NAME} for its name.
    pub default: String,
    /// Images, by CONTAINER or DEPLOYMENT/CONTAINER.
    #[serde(rename = "override")]
    pub overrides: Entries,
    pub image_pull_secrets: Vec<SecretReference>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretReference {
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replicas {
    pub replicas: Option<u16>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Metadata {
    pub labels: Entries,
    pub annotations: Entries,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    pub name: String,
    #[serde(flatten)]
    pub metadata: Metadata,
    pub replicas: Option<u16>,
    pub node_selector: Entries,
    pub tolerations: Option<Vec<RawObject>>,
    pub topology_spread_constraints: Option<Vec<RawObject>>,
    pub affinity: Option<RawObject>,
    pub host_network: Option<bool>,
    pub resources: Vec<Resources>,
    pub env: Vec<Environment>,
    /// Each has a container, and the times and thresholds of a probe.
    pub readiness_probes: Vec<RawObject>,
    pub liveness_probes: Vec<RawObject>,
    /// Has no effect.
    pub version: Option<String>,
    /// Has no effect.
    pub volume_mounts: Option<Vec<RawObject>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    pub container: String,
    pub requests: RawObject,
    pub limits: RawObject,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Environment {
    pub container: String,
    pub env_vars: Vec<RawObject>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Service {
    pub name: String,
    #[serde(flatten)]
    pub metadata: Metadata,
    /// Added to the Service's selector. Its pods get the labels that they lack.
    pub selector: Entries,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Certificates {
    /// ConfigMap or Secret.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Ingresses {
    pub istio: Istio,
    pub kourier: Kourier,
    pub contour: Switch,
    pub gateway_api: Switch,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Switch {
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Istio {
    pub enabled: bool,
    pub knative_ingress_gateway: Option<Gateway>,
    pub knative_local_gateway: Option<Gateway>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gateway {
    pub selector: Entries,
    pub servers: Vec<RawObject>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kourier {
    pub enabled: bool,
    pub service_type: Option<String>,
    pub service_load_balancer_ip: Option<String>,
    /// A node port.
    pub http_port: Option<u16>,
    /// A node port.
    pub https_port: Option<u16>,
    /// In place of kourier-bootstrap, with the same key.
    pub bootstrap_configmap: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The release that was last applied whole.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The URLs that it came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<String>,
}

/// The spec of a resource, which may have none. The error names the field.
pub fn read_spec<S: Serialize + DeserializeOwned>(resource: &Value) -> Result<S, String> {
    let given = Some(&resource["spec"]).filter(|spec| !spec.is_null()).map_or(json!({}), Value::clone);
    // A fault in a flattened part has no path, so that part is read alone first.
    read::<CommonSpec>(&given)?;
    let spec: S = read(&given)?;
    let faults = ebb_api::faults::Faults::default();
    faults.root().field("spec").refuse_unknown(&given, &json!(spec));
    faults.into_result().map(|()| spec).map_err(|faults| faults.to_string())
}

fn read<S: DeserializeOwned>(spec: &Value) -> Result<S, String> {
    serde_path_to_error::deserialize(spec).map_err(|error| match error.path().to_string().as_str() {
        "." => format!("spec: {}", error.inner()),
        _ => format!("spec.{error}"),
    })
}
