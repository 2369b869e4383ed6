//! Objects for rows. Each Service, Configuration and Route is called `app`.

use ebb_api::{SYSTEM_NAMESPACE, keys};
use ebb_kube::restore::RESTORED;
use ebb_testing::at;
use serde::Serialize;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "team";

/// What the registry resolves each tag to.
pub const DIGEST: &str = "registry.test/app@sha256:1111111111111111111111111111111111111111111111111111111111111111";

const SERVING: &str = "serving.knative.dev/v1";

#[derive(Clone, Serialize)]
pub struct Object(pub Value);

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

/// `value` at a dotted path, as a JSON merge patch.
pub fn nested(path: &str, value: Value) -> Value {
    path.rsplit('.').filter(|field| !field.is_empty()).fold(value, |value, field| json!({field: value}))
}

pub fn object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": NAMESPACE, "name": name}}))
}

/// As admission leaves it.
pub fn service() -> Object {
    object(SERVING, "Service", "app").image("v1").traffic("latest 100%")
}

pub fn configuration() -> Object {
    object(SERVING, "Configuration", "app").image("v1")
}

/// The Revision `app-0000N` of [`configuration`], with no routing state.
pub fn revision(number: u32) -> Object {
    let revision = object(SERVING, "Revision", &format!("app-{number:05}")).image("v1").owner("Configuration", "app");
    revision.label(keys::CONFIGURATION, "app").label(keys::CONFIGURATION_GENERATION, &number.to_string())
}

/// [`revision`] as a component, whose digest is known.
pub fn wasm(number: u32) -> Object {
    revision(number).with("spec", "{runtimeClassName: wasm, enableServiceLinks: false}").pinned()
}

pub fn route(traffic: &str) -> Object {
    object(SERVING, "Route", "app").traffic(traffic)
}

/// For the Service `app`.
pub fn domain_mapping(host: &str) -> Object {
    let mapping = object("serving.knative.dev/v1beta1", "DomainMapping", host);
    mapping.set("spec.ref", json!({"apiVersion": SERVING, "kind": "Service", "name": "app"}))
}

pub fn claim(host: &str, namespace: &str) -> Object {
    let claim = object("networking.internal.knative.dev/v1alpha1", "ClusterDomainClaim", host);
    claim.with("metadata.namespace", "null").set("spec.namespace", namespace)
}

pub fn autoscaler(revision: u32) -> Object {
    let name = format!("app-{revision:05}");
    object("autoscaling.internal.knative.dev/v1alpha1", "PodAutoscaler", &name)
        .with("spec", "{}")
        .owner("Revision", &name)
}

pub fn deployment(revision: u32) -> Object {
    let deployment = object("apps/v1", "Deployment", &format!("app-{revision:05}-deployment"));
    deployment.of_revision(revision).owner("Revision", &format!("app-{revision:05}"))
}

pub fn pending_pod(revision: u32, name: &str) -> Object {
    object("v1", "Pod", name).of_revision(revision).set("status.phase", "Pending")
}

pub fn ready_pod(revision: u32, name: &str) -> Object {
    let pod = pending_pod(revision, name).set("status.phase", "Running").condition("Ready True");
    pod.container(json!({"ready": true, "state": {"running": {"startedAt": at(0)}}}))
}

/// Its container has just exited with code 7, after 2 seconds.
pub fn crashed_pod(revision: u32, name: &str, restarts: u32) -> Object {
    let exit = json!({"exitCode": 7, "message": "SyntaxError", "startedAt": at(0), "finishedAt": at(2)});
    let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let pod = pending_pod(revision, name).set("status.phase", "Running");
    pod.container(json!({"restartCount": restarts, "state": state, "lastState": {"terminated": exit}}))
}

pub fn proxy_pod(name: &str) -> Object {
    let pod = object("v1", "Pod", name).set("metadata.namespace", SYSTEM_NAMESPACE).condition("Ready True");
    pod.label("app.kubernetes.io/name", "ebb").label(keys::COMPONENT, "proxy")
}

/// A warning Event about the object with this uid.
pub fn warning(uid: &str, reason: &str, message: &str) -> Object {
    let fields = json!({"type": "Warning", "involvedObject": {"uid": uid}, "reason": reason, "message": message});
    object("v1", "Event", &format!("{uid}.warning")).set("", fields)
}

/// Reads `TYPE STATUS [REASON [MESSAGE]]`.
pub fn parse_condition(text: &str) -> [&str; 4] {
    let mut words = text.splitn(4, ' ');
    [(); 4].map(|()| words.next().unwrap_or_default())
}

impl Object {
    pub fn set(mut self, path: &str, value: impl Serialize) -> Self {
        json_patch::merge(&mut self.0, &nested(path, json!(value)));
        self
    }

    pub fn with(self, path: &str, value: &str) -> Self {
        self.set(path, yaml(value))
    }

    pub fn named(self, name: &str) -> Self {
        self.set("metadata.name", name)
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.set("metadata.labels", json!({key: value}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.set("metadata.annotations", json!({key: value}))
    }

    pub fn template_annotation(self, key: &str, value: &str) -> Self {
        self.set("spec.template.metadata.annotations", json!({key: value}))
    }

    pub fn revision_name(self, name: &str) -> Self {
        self.set("spec.template.metadata.name", name)
    }

    pub fn generation(self, generation: i64) -> Self {
        self.set("metadata.generation", generation)
    }

    pub fn created(self, second: i64) -> Self {
        self.set("metadata.creationTimestamp", at(second))
    }

    pub fn deleting(self) -> Self {
        self.set("metadata.deletionTimestamp", at(0))
    }

    pub fn owner(self, kind: &str, name: &str) -> Self {
        let uid = format!("{}-{name}", kind.to_lowercase());
        self.set("metadata.ownerReferences", [json!({"apiVersion": SERVING, "kind": kind, "name": name, "uid": uid})])
    }

    /// As a backup tool creates it, and admission marks it.
    pub fn restored(self) -> Self {
        self.with("metadata.ownerReferences", "null").annotation(RESTORED, "true")
    }

    /// Gives the one container the image `registry.test/app:TAG`.
    pub fn image(self, tag: &str) -> Self {
        let path = if self.0["kind"] == "Revision" { "spec.containers" } else { "spec.template.spec.containers" };
        self.set(path, [json!({"name": "app", "image": format!("registry.test/app:{tag}")})])
    }

    /// Sets fields of a Revision's one container.
    pub fn with_container(mut self, fields: &str) -> Self {
        json_patch::merge(&mut self.0["spec"]["containers"][0], &yaml(fields));
        self
    }

    /// Adds a condition for the current generation; see [`parse_condition`].
    pub fn condition(self, text: &str) -> Self {
        let [name, status, reason, message] = parse_condition(text);
        let mut conditions = self.0["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.push(json!({"type": name, "status": status, "reason": reason, "message": message}));
        let generation = self.0["metadata"]["generation"].as_i64().unwrap_or(1);
        self.set("status", json!({"conditions": conditions, "observedGeneration": generation}))
    }

    pub fn ready(self) -> Self {
        self.condition("Ready True")
    }

    pub fn latest_ready(self, revision: u32) -> Self {
        self.set("status.latestReadyRevisionName", format!("app-{revision:05}"))
    }

    /// A Revision's routing state, and since when it has had it.
    pub fn routing(self, state: &str, second: i64) -> Self {
        self.label(keys::ROUTING_STATE, state).annotation(keys::ROUTING_STATE_MODIFIED, &at(second).to_string())
    }

    /// For a Revision whose digests are known.
    pub fn pinned(self) -> Self {
        self.set("status.containerStatuses", [json!({"name": "app", "imageDigest": DIGEST})])
    }

    /// Sets the spec's targets, from text such as `app-00001 90%, latest 10% #canary`.
    pub fn traffic(self, text: &str) -> Self {
        let mut targets = parse_traffic(text);
        for target in targets.iter_mut().filter(|it| self.0["kind"] == "Route" && it["latestRevision"] == true) {
            target["configurationName"] = self.0["metadata"]["name"].clone();
        }
        self.set("spec.traffic", targets)
    }

    /// Sets the status's targets, from text such as `app-00001 90%, app-00002 latest 10% #canary`.
    pub fn serving(self, text: &str) -> Self {
        self.set("status.traffic", parse_traffic(text))
    }

    /// Sets the status of a pod's container `app`.
    pub fn container(self, mut status: Value) -> Self {
        status["name"] = "app".into();
        self.set("status.containerStatuses", [status])
    }

    fn of_revision(self, number: u32) -> Self {
        let name = format!("app-{number:05}");
        self.label(keys::REVISION, &name).label(keys::REVISION_UID, &format!("revision-{name}"))
    }
}

fn parse_traffic(text: &str) -> Vec<Value> {
    let parse_target = |text: &str| {
        let mut target = json!({"latestRevision": false});
        for word in text.split(' ') {
            match (word.strip_prefix('#'), word.strip_suffix('%')) {
                (Some(tag), _) => target["tag"] = tag.into(),
                (_, Some(percent)) => target["percent"] = yaml(percent),
                _ if word == "latest" => target["latestRevision"] = true.into(),
                _ => target["revisionName"] = word.into(),
            }
        }
        target
    };
    text.split(", ").map(parse_target).collect()
}

/// In the form that [`Object::serving`] reads.
pub fn format_traffic(traffic: &Value) -> String {
    let targets = traffic.as_array().into_iter().flatten().map(|target| {
        let latest = if target["latestRevision"] == true { " latest" } else { "" };
        let tag = target["tag"].as_str().map(|tag| format!(" #{tag}")).unwrap_or_default();
        format!("{}{latest} {}%{tag}", target["revisionName"].as_str().unwrap_or_default(), target["percent"])
    });
    Vec::from_iter(targets).join(", ")
}
