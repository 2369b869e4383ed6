//! One container, apart from its probes and mounts.

use k8s_openapi::api::core::v1::{Container, ContainerPort, ResourceRequirements, SecurityContext};

use super::fields::{FieldMask, exactly_one, require_feature};
use crate::{config::Features, faults::Path, names, pod::HELPER_CONTAINER, quantity, wasm::Source};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Serving,
    Sidecar,
    Init,
}

/// The pod helper's port.
const HELPER_PORT: i32 = 8022;

const CONTAINER: FieldMask = FieldMask {
    allowed: &[
        "args",
        "command",
        "env",
        "envFrom",
        "image",
        "imagePullPolicy",
        "livenessProbe",
        "name",
        "ports",
        "readinessProbe",
        "resources",
        "securityContext",
        "startupProbe",
        "terminationMessagePath",
        "terminationMessagePolicy",
        "volumeMounts",
        "workingDir",
    ],
    gated: &[],
};
const PORT: FieldMask = FieldMask { allowed: &["containerPort", "name", "protocol"], gated: &[] };
const RESOURCES: FieldMask = FieldMask { allowed: &["limits", "requests"], gated: &[] };
const ENV_SOURCE: FieldMask = FieldMask {
    allowed: &["configMapKeyRef", "secretKeyRef"],
    gated: &[("fieldRef", "kubernetes.podspec-fieldref"), ("resourceFieldRef", "kubernetes.podspec-fieldref")],
};
const SECURITY: FieldMask = FieldMask {
    allowed: &[
        "allowPrivilegeEscalation",
        "capabilities",
        "readOnlyRootFilesystem",
        "runAsGroup",
        "runAsNonRoot",
        "runAsUser",
        "seccompProfile",
    ],
    gated: &[],
};

pub fn check_image(container: &Container, path: &Path) {
    match container.image.as_deref().unwrap_or_default() {
        image if image.is_empty() || crate::image::parse(image).is_ok() => {}
        image if image.parse::<Source>().is_ok() || image.ends_with(".wasm") => {
            path.field("image").refuse("is a Wasm component; add `runtimeClassName: wasm` beside `containers`");
        }
        image => {
            path.field("image").expected("an image reference in lower case, such as example.com/team/app:v1", image)
        }
    }
}

pub fn check(container: &Container, role: Role, features: &Features, path: &Path) {
    CONTAINER.check(container, features, path);
    match container.name.as_str() {
        name @ (HELPER_CONTAINER | "queue-proxy") => path.field("name").refuse(format_args!("{name:?} is reserved")),
        name if !names::is_label(name) => {
            path.field("name").expected("at most 63 lower-case letters, digits and inner hyphens", name);
        }
        _ => {}
    }
    path.field("image").require(container.image.as_deref().unwrap_or_default());
    one_of(&container.image_pull_policy, &["Always", "IfNotPresent", "Never"], &path.field("imagePullPolicy"));
    let policies = ["File", "FallbackToLogsOnError"];
    one_of(&container.termination_message_policy, &policies, &path.field("terminationMessagePolicy"));

    check_environment(container, role, features, path);
    let words = path.each("command", &container.command).chain(path.each("args", &container.args));
    let values =
        path.each("env", &container.env).filter_map(|(path, it)| Some((path.field("value"), it.value.as_ref()?)));
    for (path, _) in words.chain(values).filter(|(_, text)| text.contains('\0')) {
        path.refuse("has a NUL character, which Linux cannot pass to a program");
    }
    for (path, port) in path.each("ports", &container.ports).filter(|_| role != Role::Init) {
        check_port(port, features, &path);
    }
    if let Some(resources) = &container.resources {
        check_resources(resources, features, &path.field("resources"));
    }
    if let Some(context) = &container.security_context {
        check_security(context, features, &path.field("securityContext"));
    }
}

pub fn one_of(value: &Option<String>, choices: &[&str], path: &Path) {
    if let Some(value) = value.as_deref().filter(|value| !value.is_empty() && !choices.contains(value)) {
        path.expected(choices.join(" or "), value);
    }
}

fn check_environment(container: &Container, role: Role, features: &Features, path: &Path) {
    for (path, variable) in path.each("env", &container.env) {
        match variable.name.as_str() {
            "PORT" if role == Role::Serving => {
                path.field("name").refuse("PORT is reserved; choose the port with ports[0].containerPort");
            }
            name @ ("K_SERVICE" | "K_CONFIGURATION" | "K_REVISION") => {
                path.field("name").refuse(format_args!("{name} is reserved, and is set for you"));
            }
            name => path.field("name").require(name),
        }
        if let Some(source) = &variable.value_from {
            let path = path.field("valueFrom");
            ENV_SOURCE.check(source, features, &path);
            exactly_one(source, &[], "configMapKeyRef and secretKeyRef", &path);
            if variable.value.as_ref().is_some_and(|value| !value.is_empty()) {
                path.refuse("cannot be set together with value");
            }
        }
    }
    for (path, source) in path.each("envFrom", &container.env_from) {
        exactly_one(source, &["prefix"], "configMapRef and secretRef", &path);
    }
}

fn check_port(port: &ContainerPort, features: &Features, path: &Path) {
    PORT.check(port, features, path);
    one_of(&port.protocol, &["TCP"], &path.field("protocol"));
    one_of(&port.name, &["http1", "h2c"], &path.field("name"));
    let path = path.field("containerPort");
    path.within(Some(port.container_port), 0, u16::MAX.into());
    if port.container_port == HELPER_PORT {
        path.refuse(format_args!("{HELPER_PORT} is reserved for the pod helper"));
    }
}

fn check_resources(resources: &ResourceRequirements, features: &Features, path: &Path) {
    RESOURCES.check(resources, features, path);
    for (field, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts.iter().flatten().filter(|(_, amount)| quantity::nanos(&amount.0).is_none()) {
            path.field(field).at(name).expected(quantity::EXPECTED, &amount.0);
        }
    }
    for (name, limit) in resources.limits.iter().flatten() {
        let Some(request) = resources.requests.as_ref().and_then(|requests| requests.get(name)) else { continue };
        if quantity::nanos(&limit.0).is_some_and(|limit| quantity::nanos(&request.0) > Some(limit)) {
            path.field("requests").at(name).expected(format_args!("at most the limit of {}", limit.0), &request.0);
        }
    }
}

fn check_security(context: &SecurityContext, features: &Features, path: &Path) {
    SECURITY.check(context, features, path);
    path.field("runAsUser").within(context.run_as_user, 0, i32::MAX.into());
    path.field("runAsGroup").within(context.run_as_group, 0, i32::MAX.into());
    // Even the restricted Pod Security profile allows this one, and the secure defaults add it.
    let mut added = context.capabilities.iter().flat_map(|capabilities| capabilities.add.iter().flatten());
    if added.any(|capability| capability != "NET_BIND_SERVICE") {
        require_feature("kubernetes.containerspec-addcapabilities", features, &path.field("capabilities.add"));
    }
}
