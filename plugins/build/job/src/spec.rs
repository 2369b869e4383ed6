//! The spec of a `build.knative.dev/v1alpha1` Build.

use ebb_build_kit::fault;
use ebb_sdk::Fault;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    pub source: Option<Source>,
    pub sources: Vec<Source>,
    pub steps: Vec<Step>,
    pub template: Option<TemplateRef>,
    pub volumes: Vec<Value>,
    pub service_account_name: Option<String>,
    pub node_selector: Option<Value>,
    pub affinity: Option<Value>,
    pub timeout: Option<String>,
    #[serde(rename = "generation")]
    _generation: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    pub git: Option<Git>,
    /// A step that fetches the source in some other way.
    pub custom: Option<Step>,
    pub name: String,
    /// The folder of the source that the steps see as `/workspace`.
    pub sub_path: String,
    /// The folder of `/workspace` that gets the source.
    pub target_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub url: String,
    pub revision: String,
}

/// A container.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub image: String,
    pub env: Vec<Value>,
    pub volume_mounts: Vec<Value>,
    /// Kubernetes checks their values.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TemplateRef {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub env: Vec<Value>,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Argument {
    pub name: String,
    pub value: String,
}

impl Spec {
    pub fn read(spec: &Value) -> Result<Self, Vec<Fault>> {
        let spec = serde_path_to_error::deserialize::<_, Option<Self>>(spec);
        spec.map(Option::unwrap_or_default).map_err(|error| fault(error.path().to_string(), error.inner().to_string()))
    }
}

/// The fields of a container besides those of [`Step`].
const CONTAINER_FIELDS: [&str; 21] = [
    "args",
    "command",
    "envFrom",
    "imagePullPolicy",
    "lifecycle",
    "livenessProbe",
    "ports",
    "readinessProbe",
    "resizePolicy",
    "resources",
    "restartPolicy",
    "restartPolicyRules",
    "securityContext",
    "startupProbe",
    "stdin",
    "stdinOnce",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "tty",
    "volumeDevices",
    "workingDir",
];

impl Step {
    /// The common mistakes, which Kubernetes would report only later, and with the paths of a Job.
    pub fn faults(&self, key: &str, volumes: &[Value]) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut refuse = |field: &str, message: &str| faults.extend(fault(format!("{key}.{field}"), message));
        if self.image.is_empty() {
            refuse("image", "is required");
        }
        let is_letter = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        if self.name.len() > 63 || !self.name.bytes().all(is_letter) || self.name.trim_matches('-') != self.name {
            refuse("name", "must be up to 63 lower-case letters, digits and inner hyphens");
        }
        for (field, value) in &self.rest {
            let is_string_list =
                value.is_null() || value.as_array().is_some_and(|words| words.iter().all(Value::is_string));
            match field.as_str() {
                "args" | "command" if !is_string_list => refuse(field, "must be a list of strings; quote any number"),
                field if !CONTAINER_FIELDS.contains(&field) => refuse(field, "is not a field of a container"),
                _ => {}
            }
        }
        for (index, name) in self.volume_mounts.iter().map(|mount| &mount["name"]).enumerate() {
            if name != "workspace" && name != "home" && volumes.iter().all(|volume| volume["name"] != *name) {
                refuse(&format!("volumeMounts[{index}].name"), &format!("{name} is not among the volumes"));
            }
        }
        faults
    }
}
