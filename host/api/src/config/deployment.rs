use std::{collections::BTreeMap, time::Duration};

use super::{Reader, Resources, Runner, Selectors, rules, rules::Rule};
use crate::{Entries, faults::Path, keys, names, wasm::RUNTIME_CLASS};

/// `config-deployment`: how revisions become pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    progress_deadline: Duration,
    pub digest_timeout: Duration,
    pub unresolved_registries: Vec<String>,
    /// Whether a revision's pods prefer different nodes.
    pub spread: bool,
    /// For revisions that name no class. The empty name stands for the cluster's default runtime.
    pub runtime_classes: Selectors,
    /// Whether a pod that fits no node is only waiting for one, as where nodes are added on demand.
    pub is_always_schedulable: bool,
    pub runner: Runner,
    helper_resources: Resources,
}

const DEADLINE: Rule<Duration> = Rule("a duration above zero in whole seconds, such as 600s", |text| {
    rules::SECONDS.parse(text).filter(|deadline| !deadline.is_zero())
});
const AFFINITY: Rule<bool> = Rule("prefer-spread-revision-over-nodes or none", |text| match text {
    "prefer-spread-revision-over-nodes" => Some(true),
    "none" => Some(false),
    _ => None,
});

const RUNTIME_CLASSES: Rule<Selectors> =
    Rule("YAML such as {gvisor: {selector: {untrusted: \"yes\"}}}, for classes other than wasm", |text| {
        let classes = serde_saphyr::from_str::<Option<BTreeMap<String, _>>>(text).ok()?.unwrap_or_default();
        let is_class = |name: &String| name.is_empty() || (names::is_host(name) && name != RUNTIME_CLASS);
        classes.keys().all(is_class).then(|| Selectors::new(classes))
    });

impl Deployment {
    pub(super) fn read(reader: &Reader) -> Self {
        let registries = reader
            .get(&["registries-skipping-tag-resolving", "registriesSkippingTagResolving"], rules::TEXT)
            .unwrap_or_else(|| "kind.local,ko.local,dev.local".into());
        // Knative's defaults, which namespaces' LimitRanges were written to admit.
        let helper = Resources { requests: [("cpu".into(), "25m".into())].into(), limits: Entries::new() };
        Self {
            helper_resources: helper.overlay(|name, kind| {
                let kebab = format!("queue-sidecar-{}-{}", name[0], kind[0]);
                reader.get(&[&kebab, &format!("queueSidecar{}{}", name[1], kind[1])], rules::QUANTITY)
            }),
            progress_deadline: reader
                .get(&["progress-deadline", "progressDeadline"], DEADLINE)
                .unwrap_or(Duration::from_secs(600)),
            digest_timeout: reader
                .get(&["digest-resolution-timeout", "digestResolutionTimeout"], rules::DURATION)
                .unwrap_or(Duration::from_secs(10)),
            unresolved_registries: registries.split(',').map(|name| name.trim().into()).collect(),
            runner: Runner::read(reader),
            spread: reader.get(&["default-affinity-type"], AFFINITY).unwrap_or(true),
            runtime_classes: reader.get(&["runtime-class-name"], RUNTIME_CLASSES).unwrap_or_default(),
            is_always_schedulable: reader.get(&["pod-is-always-schedulable"], rules::BOOLEAN).unwrap_or(false),
        }
    }

    /// The resources of the pod helper for a revision with these annotations. The keys are those of Knative's
    /// queue-proxy.
    pub fn helper_resources(&self, annotations: &Entries, path: &Path) -> Resources {
        self.helper_resources.clone().overlay(|[name, _], [kind, _]| {
            let key = format!("queue.sidecar.serving.knative.dev/{name}-resource-{kind}");
            Reader::new(annotations, path).get(&[&key], rules::QUANTITY)
        })
    }

    /// How long the pods of a revision with these annotations have to become ready.
    pub fn progress_deadline(&self, annotations: &Entries) -> Duration {
        keys::PROGRESS_DEADLINE.get(annotations).and_then(|text| DEADLINE.parse(text)).unwrap_or(self.progress_deadline)
    }
}
