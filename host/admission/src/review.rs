//! What the webhook says to one object.

mod builds;
mod strategies;
#[cfg(test)]
mod tests;

use std::{fmt::Display, sync::Arc};

use ebb_api::{
    Entries,
    build::{KINDS, REBUILD},
    config::{AUTOSCALER, Config},
    defaults,
    domains::DomainMapping,
    faults::Faults,
    keys,
    serving::{Configuration, Revision, Route, Service},
    unsupported::{self, Platform},
    validation::{Validator, check_ingress, check_plugin},
};
use ebb_kube::Cluster;
use ebb_plugins::{
    Callee, Plugins,
    policies::{Configured, PolicyPlugin},
};
use ebb_sandbox::autoscaler;
use json_patch::{Patch, PatchOperation};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Resource, ResourceExt,
    core::{
        DynamicObject, ObjectMeta,
        admission::{AdmissionRequest, AdmissionResponse},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use self::builds::{Builds, Version};
use super::deferred::Deferred;

type Request = AdmissionRequest<DynamicObject>;

/// Reviews one request. A review blocks only briefly: where it needs a plugin that may be slow it refuses, and is to
/// be repeated after [`Self::call_plugins`].
pub struct Reviewer {
    cluster: Arc<Cluster>,
    plugins: Arc<Plugins>,
    builds: Builds,
    deferred: Arc<Deferred>,
    platform: Platform,
}

impl Reviewer {
    pub fn new(cluster: &Arc<Cluster>, plugins: &Arc<Plugins>) -> Self {
        let deferred = Arc::new(Deferred::new(plugins.calls.clone()));
        let builds =
            Builds { cluster: cluster.clone(), adapters: plugins.adapters.clone(), deferred: deferred.clone() };
        Self { cluster: cluster.clone(), plugins: plugins.clone(), builds, deferred, platform: Platform::Kubernetes }
    }

    /// Refuses the security settings that have no effect on this platform, which is otherwise Kubernetes.
    pub fn on(self, platform: Platform) -> Self {
        Self { platform, ..self }
    }

    /// A reviewer for another request.
    pub fn for_request(&self) -> Self {
        Self::new(&self.cluster, &self.plugins).on(self.platform)
    }

    /// Makes the calls that the last review lacked. Returns false if it lacked none, so that its response stands.
    pub async fn call_plugins(&self) -> bool {
        self.deferred.make_pending_calls().await
    }

    pub fn mutate(&self, request: &Request) -> AdmissionResponse {
        let (config, namespace) = (&*self.cluster.config(), request.namespace.as_deref().unwrap_or_default());
        let faults = Faults::default();
        let patch = match request.kind.kind.as_str() {
            "Service" => defaulted(request, |new: &mut Service, old| {
                defaults::service(&mut new.spec, old.map(|old| &old.spec), &new.metadata, config);
                // Without it, an unchanged manifest would go back to the first build.
                if let Some(last) =
                    old.filter(|_| new.spec.build.is_some()).and_then(|old| old.annotations().get(REBUILD))
                {
                    new.annotations_mut().entry(REBUILD.into()).or_insert_with(|| last.clone());
                }
                let kinds = self.builds.kinds(namespace, new.build_inputs(), old.map(Version::from), &faults.root());
                new.annotations_mut().extend(kinds.map(|kinds| (KINDS.into(), kinds)));
            }),
            "Configuration" => defaulted(request, |new: &mut Configuration, old| {
                defaults::template(&mut new.spec.template, old.map(|old| &old.spec.template), &new.metadata, config);
                let kinds = self.builds.kinds(namespace, new.build_inputs(), old.map(Version::from), &faults.root());
                new.annotations_mut().extend(kinds.map(|kinds| (KINDS.into(), kinds)));
            }),
            "Route" => defaulted(request, |new: &mut Route, _| defaults::traffic(&mut new.spec.traffic)),
            "Revision" => defaulted(request, |new: &mut Revision, old| {
                if old.is_none() {
                    defaults::revision(&mut new.spec, &new.metadata, config);
                }
            }),
            "DomainMapping" => defaulted(request, |new: &mut DomainMapping, _| {
                new.spec.target.namespace = new.spec.target.namespace.take().or(request.namespace.clone());
            }),
            _ => None,
        };
        let patch = patch.map(|patch| crate::restore::mark_restored(request, patch));
        let response = self.respond(request, faults.into_result().err());
        match patch.filter(|_| response.allowed) {
            Some(patch) => response.with_patch(patch).unwrap_or_else(AdmissionResponse::invalid),
            None => response,
        }
    }

    pub fn validate(&self, request: &Request) -> AdmissionResponse {
        let (config, faults) = (self.cluster.config(), Faults::default());
        let namespace = request.namespace.as_deref().unwrap_or_default();
        let check_build = |new: Version, old: Option<Version>| {
            self.builds.check(namespace, &request.user_info, new, old, &faults.root())
        };
        let check_strategy = |new: &ObjectMeta, old: Option<&ObjectMeta>| {
            let path = faults.root().field("metadata.annotations");
            strategies::check(&self.cluster, &self.plugins, &self.deferred, namespace, [Some(new), old], &path);
        };
        let validator = Validator {
            config: &config,
            check_policy: &|annotations, limit, path| {
                let configure = |plugin: &Arc<PolicyPlugin>, settings| self.configure(namespace, plugin, settings);
                self.plugins.policies.check(&config.autoscaler, namespace, annotations, limit, path, configure);
            },
            faults: &faults,
        };
        let mut map_faults = None;
        match request.kind.kind.as_str() {
            "Service" => check(request, &faults, |new: &Service, old| {
                validator.service(new, old);
                check_strategy(&new.metadata, old.map(|old| &old.metadata));
                check_build(new.into(), old.map(Into::into));
            }),
            "Configuration" => check(request, &faults, |new, old| {
                validator.configuration(new, old);
                check_build(new.into(), old.map(Into::into));
            }),
            "Route" => check(request, &faults, |new: &Route, old| {
                validator.route(new, old);
                // Its Service has been checked, and must be able to update it whatever has become of the plugin.
                if !new.labels().contains_key(keys::SERVICE) {
                    check_strategy(&new.metadata, old.map(|old| &old.metadata));
                }
            }),
            "Revision" => check(request, &faults, |new, old| validator.revision(new, old)),
            "PodAutoscaler" => check(request, &faults, |new, old| validator.autoscaler(new, old)),
            "DomainMapping" => check(request, &faults, |new, old| {
                validator.domain_mapping(new, old, &self.cluster.environment.cluster_domain)
            }),
            "Ingress" => check(request, &faults, |new, _| check_ingress(new, &faults.root())),
            "Plugin" => check(request, &faults, |new, _| check_plugin(new, &faults.root())),
            "ConfigMap" => check(request, &faults, |new: &ConfigMap, old| {
                let mut data = ebb_api::config::entries_of(&request.name, new);
                map_faults = self.check_map(&request.name, data.clone()).err();
                data.retain(|key, value| old.and_then(|old| old.data.as_ref()?.get(key)) != Some(value));
                Config::warnings(&request.name, &data).iter().for_each(|warning| faults.root().warn(warning));
            }),
            _ => {}
        }
        self.check_security_settings(request, &config, &faults);
        let warnings = Vec::from_iter(faults.take_warnings());
        let refusals = faults.into_result().err().map(|faults| faults.to_string()).into_iter().chain(map_faults);
        let mut response = self.respond(request, refusals.reduce(|first, second| format!("{first}\n{second}")));
        response.warnings = Some(warnings).filter(|warnings| !warnings.is_empty());
        response
    }

    /// One that is already stored only gets a warning, so that it blocks no other edit.
    fn check_security_settings(&self, request: &Request, config: &Config, faults: &Faults) {
        let [new, old] =
            objects(request).map(|object| unsupported::in_object(&request.kind.kind, &object, config, self.platform));
        for refusal in new {
            match old.contains(&refusal) {
                true => faults.root().warn(refusal),
                false => faults.root().field(&refusal.path).refuse(refusal.message()),
            }
        }
    }

    fn respond(&self, request: &Request, faults: Option<impl Display>) -> AdmissionResponse {
        let response = AdmissionResponse::from(request);
        match faults {
            _ if self.deferred.has_pending_calls() => response.deny("the plugins have not been asked yet"),
            Some(faults) if self.deferred.is_throttled() => {
                let mut response = response.deny(format_args!("the API server is busy:\n{faults}"));
                // The API server passes these on, and its clients then send the request again.
                (response.result.code, response.result.reason) = (429, "TooManyRequests".into());
                response.result.details = serde_json::from_value(json!({"retryAfterSeconds": 2})).ok();
                response
            }
            Some(faults) => response.deny(format_args!("validation failed:\n{faults}")),
            None => response,
        }
    }

    fn configure(&self, namespace: &str, plugin: &Arc<PolicyPlugin>, settings: autoscaler::Settings) -> Configured {
        if plugin.is_quick(settings.parameters.iter().map(|(key, value)| (key, value))) {
            return plugin.configure(&settings);
        }
        let (policy, input) = (plugin.clone(), settings.clone());
        let answer = self.deferred.ask(plugin.callee(), namespace, input, move || policy.configure(&settings));
        answer.map_err(|pending| pending.to_string())?
    }

    /// The check may compile an ingress plugin, or call the default policy.
    fn check_map(&self, name: &str, data: Entries) -> Result<(), String> {
        let (config, plugins, map, input) =
            (self.cluster.config(), self.plugins.clone(), name.to_owned(), data.clone());
        let check = move || {
            let checked = config.with_checked_map(&map, &data, |config, path| {
                plugins.check_config(&map, config, path);
                if map == AUTOSCALER {
                    plugins.policies.check_default(&config.autoscaler, path);
                }
            });
            checked.map(drop).map_err(|faults| faults.to_string())
        };
        let answer = self.deferred.ask(Callee::bundled(name), "", input, check);
        answer.map_err(|pending| format!("data: its plugin cannot check it now: {pending}; try again"))?
    }
}

/// The new and the old object, as JSON. A status is the controller's, and no reason to refuse anything.
fn objects(request: &Request) -> [Value; 2] {
    [&request.object, &request.old_object].map(|object| {
        let mut object = json!(object);
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
            fields.entry("spec").or_insert(json!({}));
        }
        object
    })
}

/// `None` for an object that cannot be read, which validation reports.
fn defaulted<K: Resource + Serialize + DeserializeOwned>(
    request: &Request,
    fill: impl FnOnce(&mut K, Option<&K>),
) -> Option<Patch> {
    let [raw, raw_old] = objects(request);
    let (mut new, old) = (K::deserialize(&raw).ok()?, K::deserialize(&raw_old).ok());
    fill(&mut new, old.as_ref());
    let is_edited = raw["spec"] != raw_old["spec"];
    let spec_changed = is_edited && old.as_ref().is_none_or(|old| json!(old)["spec"] != json!(new)["spec"]);
    let user = request.user_info.username.as_deref().unwrap_or_default();
    defaults::authors(new.meta_mut(), old.as_ref().map(K::meta), spec_changed, user);

    // Reading drops unknown fields. They stay in the object, for validation to name. It also makes text of a quantity
    // that is a number, which a tool that compares with Git would take for drift.
    let given = json!(request.object);
    let Patch(mut operations) = json_patch::diff(&given, &json!(new));
    operations.retain(|operation| {
        let path = operation.path().as_str();
        let is_respelling = |value: &Value| value.is_string() && given.pointer(path).is_some_and(Value::is_number);
        let is_default = match operation {
            PatchOperation::Remove(_) => false,
            PatchOperation::Replace(replace) => !is_respelling(&replace.value),
            _ => true,
        };
        // An object that was stored without its defaults keeps its spec until that is edited.
        is_default && (path.starts_with("/spec") && is_edited || path.starts_with("/metadata/annotations"))
    });
    Some(Patch(operations))
}

fn check<K: Serialize + DeserializeOwned>(request: &Request, faults: &Faults, validate: impl FnOnce(&K, Option<&K>)) {
    let [raw, raw_old] = objects(request);
    // An object that was stored malformed can still lose its finalizers.
    let spec_changed = raw["spec"] != raw_old["spec"];
    match serde_path_to_error::deserialize::<_, K>(&raw) {
        Ok(new) => {
            // These schemas are spelled out in full, and their types drop what is empty.
            if spec_changed && !matches!(request.kind.kind.as_str(), "Ingress" | "Plugin") {
                faults.root().field("spec").refuse_unknown(&raw["spec"], &json!(new)["spec"]);
            }
            validate(&new, K::deserialize(&raw_old).ok().as_ref());
        }
        Err(error) if spec_changed => faults.root().field(&error.path().to_string()).refuse(error.inner()),
        Err(_) => {}
    }
}
