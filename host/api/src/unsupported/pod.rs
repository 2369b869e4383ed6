//! The security fields of a pod that `ebb up` does not pass to the container engine.

use serde_json::Value;

use super::refusal::Refusal;
use crate::wasm::RUNTIME_CLASS;

/// Each field's path, and the values that ask for nothing but what the engine does anyway.
type Fields = &'static [(&'static str, &'static [&'static str])];

const POD: Fields = &[
    ("runtimeClassName", &[RUNTIME_CLASS]),
    ("hostIPC", &["false"]),
    ("hostNetwork", &["false"]),
    ("hostPID", &["false"]),
    ("hostUsers", &["true"]),
    ("securityContext.supplementalGroupsPolicy", &["Merge"]),
    ("securityContext.sysctls", &["[]"]),
];

const POD_OR_CONTAINER: Fields = &[
    ("securityContext.appArmorProfile.type", &["RuntimeDefault"]),
    ("securityContext.seccompProfile.type", &["RuntimeDefault", "Unconfined"]),
    ("securityContext.seLinuxOptions", &["{}"]),
];

const CONTAINER: Fields = &[("securityContext.privileged", &["false"]), ("securityContext.procMount", &["Default"])];

const MOUNT: Fields = &[("subPathExpr", &[]), ("recursiveReadOnly", &["Disabled", "IfPossible"])];

/// `pod` is a pod's spec, and `path` where it is written.
pub fn in_standalone_pod(pod: &Value, path: &str) -> Vec<Refusal> {
    let mut refusals = Vec::from_iter(check(pod, path, POD).chain(check(pod, path, POD_OR_CONTAINER)));
    for (path, container) in each(pod, path, "initContainers").chain(each(pod, path, "containers")) {
        refusals.extend(check(container, &path, CONTAINER).chain(check(container, &path, POD_OR_CONTAINER)));
        each(container, &path, "volumeMounts").for_each(|(path, mount)| refusals.extend(check(mount, &path, MOUNT)));
    }
    refusals
}

fn check(object: &Value, path: &str, fields: Fields) -> impl Iterator<Item = Refusal> {
    fields.iter().filter_map(move |(field, harmless)| {
        let value = field.split('.').fold(object, |value, name| &value[name]);
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let why = "`ebb up` cannot apply it; remove it, or run this on a cluster";
        let is_harmless = value.is_null() || text.is_empty() || harmless.contains(&&*text);
        (!is_harmless).then(|| Refusal::new(format!("{path}.{field}"), text, why))
    })
}

fn each<'a>(object: &'a Value, path: &str, list: &str) -> impl Iterator<Item = (String, &'a Value)> {
    let items = object[list].as_array().into_iter().flatten();
    items.enumerate().map(move |(index, item)| (format!("{path}.{list}[{index}]"), item))
}
