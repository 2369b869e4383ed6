//! Refuses an object that the API server would store, but whose children could not be stored or started.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Container;
use kube::{ResourceExt, api::ObjectMeta};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Entries,
    build::Inputs,
    faults::Path,
    keys,
    serving::{Configuration, Revision, RevisionSpec, RevisionTemplate, Route, Service, TrafficTarget},
};

/// Kubernetes allows an object 256 KiB of annotations. The rest is for those that ebb adds to a child.
const MAX_ANNOTATION_BYTES: usize = 240 << 10;

/// A Revision that is restored from a backup already has most of the annotations that ebb adds.
const MAX_REVISION_ANNOTATION_BYTES: usize = 254 << 10;

/// The most that a target adds to a KIngress's annotations, with a tag and the longest names.
const TARGET_BYTES: usize = 1280;

/// etcd takes 1.5 MiB. The rest is for a status, and for what ebb and Kubernetes add to a pod.
const MAX_STORED_BYTES: usize = 1 << 20;

/// Linux starts no program that has a longer argument or `NAME=value`.
const MAX_EXEC_STRING_BYTES: usize = (128 << 10) - 1;

/// Linux's limit on all arguments and variables together, with the default stack size.
const MAX_EXEC_BYTES: usize = 2 << 20;

/// The pod's helper is given its probe in a variable, in which characters are escaped.
const MAX_PROBE_BYTES: usize = 32 << 10;

/// An object that was stored over a limit may still get ordinary edits, such as a longer image name.
const ALLOWED_GROWTH_BYTES: usize = 1 << 10;

const USE_A_VOLUME: &str = "keep large values in a ConfigMap or a Secret, and mount that as a volume";

/// The parts of one object that are over their limits.
#[derive(Default)]
pub struct SizeViolations(Vec<Violation>);

struct Violation {
    field: String,
    /// How far over the limit.
    bytes: usize,
    message: String,
}

/// Reports what is too large in `new`, unless it was about as large in `old`.
pub fn check<K>(new: &K, old: Option<&K>, measure: fn(&mut SizeViolations, &K), root: &Path) {
    let violations = |object| {
        let mut violations = SizeViolations::default();
        measure(&mut violations, object);
        violations.0
    };
    let stored = old.map(violations).unwrap_or_default();
    for Violation { field, bytes, message } in violations(new) {
        if !stored.iter().any(|old| old.field == field && bytes <= old.bytes + ALLOWED_GROWTH_BYTES) {
            root.field(&field).refuse(message);
        }
    }
}

impl SizeViolations {
    pub fn service(&mut self, service: &Service) {
        self.route_annotations(&service.metadata, &service.spec.traffic);
        self.template(&service.spec.template, service.build_inputs());
        self.stored(&service.metadata, &service.spec, template_annotations(&service.spec.template));
    }

    pub fn configuration(&mut self, configuration: &Configuration) {
        let template = &configuration.spec.template;
        self.template(template, configuration.build_inputs());
        self.stored(&configuration.metadata, &configuration.spec, template_annotations(template));
    }

    pub fn revision(&mut self, revision: &Revision) {
        self.annotations("metadata.annotations", Some(revision.annotations()), MAX_REVISION_ANNOTATION_BYTES, "");
        self.containers("spec", &revision.spec);
        self.stored(&revision.metadata, &revision.spec, Some(revision.annotations()));
    }

    pub fn route(&mut self, route: &Route) {
        self.route_annotations(&route.metadata, &route.spec.traffic);
        self.stored(&route.metadata, &route.spec, None);
    }

    pub fn domain_mapping(&mut self, metadata: &ObjectMeta) {
        self.annotations("metadata.annotations", metadata.annotations.as_ref(), MAX_ANNOTATION_BYTES, "");
        self.stored(metadata, &(), None);
    }

    /// The KIngress gets these annotations and the targets. The core Service gets them and a list of all keys.
    fn route_annotations(&mut self, metadata: &ObjectMeta, targets: &[TrafficTarget]) {
        let keys = metadata.labels.iter().chain(&metadata.annotations).flat_map(Entries::keys);
        let added = keys.map(|key| key.len() + 3).sum::<usize>().max(targets.len() * TARGET_BYTES);
        let (limit, beside) =
            (MAX_ANNOTATION_BYTES.saturating_sub(added), " beside this many traffic targets, labels and annotations");
        self.annotations("metadata.annotations", metadata.annotations.as_ref(), limit, beside);
    }

    /// A Revision has its build in an annotation.
    fn template(&mut self, template: &RevisionTemplate, build: Option<Inputs>) {
        let (added, beside) = build.map_or((0, ""), |build| (json!(build).to_string().len(), " beside this build"));
        let limit = MAX_ANNOTATION_BYTES.saturating_sub(added);
        self.annotations("spec.template.metadata.annotations", template_annotations(template), limit, beside);
        self.containers("spec.template.spec", &template.spec);
    }

    fn annotations(&mut self, field: &str, annotations: Option<&Entries>, limit: usize, beside: &str) {
        let bytes = inherited(annotations).map(|(key, value)| key.len() + value.len()).sum();
        let why = format_args!("{beside}, since ebb copies annotations to objects that may have 256 KiB of them");
        self.check_limit(field, bytes, limit, why);
    }

    fn containers(&mut self, field: &str, spec: &RevisionSpec) {
        let init_containers = spec.pod.init_containers.as_deref().unwrap_or_default();
        for (list, containers) in [("containers", &spec.pod.containers[..]), ("initContainers", init_containers)] {
            for (index, container) in containers.iter().enumerate() {
                self.container(&format!("{field}.{list}[{index}]"), container);
            }
        }
    }

    fn container(&mut self, field: &str, container: &Container) {
        let (limit, mut lengths) = (MAX_EXEC_STRING_BYTES, HashMap::new());
        for (index, variable) in container.env.iter().flatten().enumerate() {
            let length = expanded_length(variable.value.as_deref().unwrap_or_default(), &lengths);
            lengths.insert(variable.name.as_str(), length);
            let why = format_args!(", which is what Linux allows for NAME=value; {USE_A_VOLUME}");
            self.check_limit(
                format_args!("{field}.env[{index}]"),
                length.saturating_add(variable.name.len() + 1),
                limit,
                why,
            );
        }
        let total = lengths.values().copied().fold(0, usize::saturating_add);
        if lengths.values().all(|length| *length <= limit) {
            let why = format_args!(", which is what Linux allows for all variables; {USE_A_VOLUME}");
            self.check_limit(format_args!("{field}.env"), total, MAX_EXEC_BYTES, why);
        }
        for (list, words) in [("command", &container.command), ("args", &container.args)] {
            for (index, word) in words.iter().flatten().enumerate() {
                let why = format_args!(", which is what Linux allows for an argument; {USE_A_VOLUME}");
                self.check_limit(format_args!("{field}.{list}[{index}]"), expanded_length(word, &lengths), limit, why);
            }
        }
        for (name, probe) in [
            ("readinessProbe", &container.readiness_probe),
            ("livenessProbe", &container.liveness_probe),
            ("startupProbe", &container.startup_probe),
        ] {
            self.check_limit(format_args!("{field}.{name}"), json!(probe).to_string().len(), MAX_PROBE_BYTES, "");
        }
    }

    /// A Deployment has the annotations of its pods twice.
    fn stored(&mut self, metadata: &ObjectMeta, spec: &impl Serialize, pod_annotations: Option<&Entries>) {
        let entries = inherited(metadata.annotations.as_ref()).chain(inherited(pod_annotations));
        let annotations: usize = entries.map(|(key, value)| 2 * key.len() + escaped_length(value)).sum();
        let (labels, spec) = (stored_length(&json!(metadata.labels)), stored_length(&json!(spec)));
        let why = format_args!(", for a whole object as Kubernetes stores it with its managedFields; {USE_A_VOLUME}");
        self.check_limit(
            if labels > spec { "metadata" } else { "spec" },
            annotations + labels + spec,
            MAX_STORED_BYTES,
            why,
        );
    }

    fn check_limit(&mut self, field: impl ToString, bytes: usize, limit: usize, why: impl std::fmt::Display) {
        if bytes > limit {
            let message = format!("takes {bytes} bytes, and the limit is {limit}{why}");
            self.0.push(Violation { field: field.to_string(), bytes: (bytes - limit).min(usize::MAX / 2), message });
        }
    }
}

fn template_annotations(template: &RevisionTemplate) -> Option<&Entries> {
    template.metadata.as_ref()?.annotations.as_ref()
}

/// The annotations that a child gets.
fn inherited(annotations: Option<&Entries>) -> impl Iterator<Item = (&String, &String)> {
    annotations.into_iter().flatten().filter(|(key, _)| *key != keys::LAST_APPLIED)
}

/// The length of `text` once the kubelet has replaced each `$(NAME)`, given the lengths of the earlier variables.
fn expanded_length(text: &str, variables: &HashMap<&str, usize>) -> usize {
    let (mut length, mut rest) = (0_usize, text);
    while let Some((before, after)) = rest.split_once('$') {
        let (added, after) = match after.strip_prefix('(').map(|inner| inner.split_once(')')) {
            Some(Some((name, after))) => (variables.get(name).copied().unwrap_or(name.len() + "$()".len()), after),
            Some(None) => break,
            None => (1, after.strip_prefix('$').unwrap_or(after)),
        };
        (length, rest) = (length.saturating_add(before.len()).saturating_add(added), after);
    }
    length.saturating_add(rest.len())
}

/// An estimate of the JSON with its `managedFields`, which repeat each key, and the name of each item in a list.
fn stored_length(value: &Value) -> usize {
    const FIELD_BYTES: usize = r#""":,"f:":{},"#.len();
    const ITEM_BYTES: usize = r#","k:{\"name\":}":{".":{}},"#.len();
    match value {
        Value::Object(fields) => {
            2 + fields.iter().map(|(key, value)| FIELD_BYTES + 2 * key.len() + stored_length(value)).sum::<usize>()
        }
        Value::Array(items) => {
            2 + items.iter().map(|item| ITEM_BYTES + stored_length(&item["name"]) + stored_length(item)).sum::<usize>()
        }
        Value::String(text) => escaped_length(text),
        other => other.to_string().len(),
    }
}

/// The length of a string in the JSON that Go writes.
fn escaped_length(text: &str) -> usize {
    let length = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        b'<' | b'>' | b'&' | ..b' ' => 6,
        _ => 1,
    };
    2 + text.bytes().map(length).sum::<usize>()
}
