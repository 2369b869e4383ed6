//! What a KnativeServing makes of the install.

mod images;
mod ingress;
#[cfg(test)]
mod tests;

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, MAPS},
};
pub use ingress::CLASSES;
use serde_json::{Value, json};

use self::images::Release;
use crate::{
    download,
    draft::Draft,
    install::{self, Install, labelled},
    object::{self, CONTAINERS, POD},
    overrides,
    resource::{Certificates, KnativeServingSpec},
};

const CONTROLLER: &str = "ebb-controller";
const PROXY: &str = "ebb-proxy";

pub struct Serving<'a> {
    install: &'a Install,
    spec: &'a KnativeServingSpec,
    release: Release,
}

impl<'a> Serving<'a> {
    /// Fails on the version.
    pub fn new(install: &'a Install, spec: &'a KnativeServingSpec) -> Result<Self, String> {
        Ok(Self { install, spec, release: Release::choose(install, &spec.common)? })
    }

    /// As the status shows it.
    pub(crate) fn version(&self) -> &str {
        &self.release.name
    }

    /// Whether the version puts another tag on the images.
    pub(crate) fn retags(&self) -> bool {
        self.release.tag.is_some()
    }

    pub fn urls(&self) -> Vec<String> {
        let common = &self.spec.common;
        [&common.manifests, &common.additional_manifests]
            .into_iter()
            .flat_map(|links| download::urls(links, &common.version))
            .collect()
    }

    /// The namespace and the name of the Service by which Istio is recognised.
    pub(crate) fn istio_service(&self) -> (String, String) {
        ingress::istio_service(self.spec)
    }

    /// `downloaded` are the objects at [`Self::urls`]. `class` is for a spec that names no ingress.
    pub fn draft(&self, downloaded: Vec<Value>, class: Option<&str>) -> Result<Draft, String> {
        let (spec, common, mut draft) = (self.spec, &self.spec.common, Draft::new(SYSTEM_NAMESPACE, alias));
        overrides::check(common)?;
        if let Some(theirs) = downloaded.iter().find(|one| is_knatives(one)) {
            return Err(format!(
                "The manifests hold Knative's own Deployment {}, which cannot run beside ebb. Remove their URL.",
                object::name(theirs)
            ));
        }
        if common.manifests.is_empty() {
            draft.extend(self.install.objects());
        }
        // The operator stays as it was installed, so that no setting can lock it out.
        draft.objects.retain(|one| !install::is_operators(one));
        let mut downloaded = downloaded.into_iter().filter(|one| !install::is_operators(one));
        if !common.manifests.is_empty() {
            draft.extend(&mut downloaded);
        }
        ingress::add(&mut draft, self.install, spec, class);
        draft.extend(downloaded);

        if common.high_availability.as_ref().is_some_and(|wanted| wanted.replicas.is_some()) {
            add_proxy_scaler(&mut draft);
        }
        if let Some(certificates) = &spec.controller_custom_certs {
            trust(&mut draft, certificates)?;
        }
        if spec.security.as_ref().is_some_and(|part| json!(part)["securityGuard"]["enabled"] == true) {
            draft.ignore("security.securityGuard", "it is an extension of the queue-proxy, which ebb does not have");
        }
        draft.notes.extend(self.release.note.clone());
        overrides::config(&mut draft, common);
        overrides::apply(&mut draft, common, SYSTEM_NAMESPACE);
        images::apply(&mut draft, &common.registry, &self.release)?;
        check_maps(&mut draft)?;
        Ok(draft)
    }
}

/// What takes the place of one of Knative's Deployments, containers or Services.
fn alias(name: &str) -> Option<&'static str> {
    match name {
        "activator" => Some(PROXY),
        "activator-service" | "kourier-internal" => Some("ebb-internal"),
        "3scale-kourier-gateway" => Some("kourier-gateway"),
        "controller" | "autoscaler" | "autoscaler-hpa" | "webhook" | "domain-mapping" | "domainmapping-webhook" => {
            Some(CONTROLLER)
        }
        name => name.starts_with("net-").then_some(CONTROLLER),
    }
}

fn is_knatives(one: &Value) -> bool {
    let labels = &one["metadata"]["labels"];
    let is_marked =
        labels["app.kubernetes.io/name"] == "knative-serving" || !labels["serving.knative.dev/release"].is_null();
    object::kind(one) == "Deployment" && is_marked && alias(object::name(one)).is_some()
}

fn add_proxy_scaler(draft: &mut Draft) {
    let is_scaled = draft.objects.iter().any(|one| one["spec"]["scaleTargetRef"]["name"] == PROXY);
    if is_scaled || draft.find(&["Deployment"], PROXY).is_none() {
        return;
    }
    let busy = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 100}});
    draft.add(labelled(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": PROXY, "namespace": SYSTEM_NAMESPACE},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": PROXY},
            "minReplicas": 1,
            "maxReplicas": 20,
            "metrics": [{"type": "Resource", "resource": busy}],
        },
    })));
}

fn trust(draft: &mut Draft, Certificates { kind, name }: &Certificates) -> Result<(), String> {
    const SETTING: &str = "controller-custom-certs";
    const VOLUME: &str = "custom-certs";
    let (field, source) = match kind.as_str() {
        // Knative's operator stores this in a resource that has none.
        "" if name.is_empty() => return Ok(()),
        _ if name.is_empty() => return Err(format!("spec.{SETTING}.name: is required")),
        "ConfigMap" => ("configMap", json!({"name": name})),
        "Secret" => ("secret", json!({"secretName": name})),
        _ => return Err(format!("spec.{SETTING}.type: must be ConfigMap or Secret, not {kind:?}")),
    };
    if let Some(index) = draft.resolve(&["Deployment"], CONTROLLER, SETTING) {
        let folder = format!("/{VOLUME}");
        draft.set(index, POD, &["volumes", VOLUME, field], source, SETTING);
        draft.set(index, CONTAINERS, &["controller", "volumeMounts", VOLUME, "mountPath"], &folder, SETTING);
        let variable = json!({"name": "SSL_CERT_DIR", "value": folder});
        draft.set(index, CONTAINERS, &["controller", "env", "SSL_CERT_DIR"], variable, SETTING);
    }
    Ok(())
}

/// The webhook asks the plugins too, but it may be down, and a rendered install goes past it.
fn check_maps(draft: &mut Draft) -> Result<(), String> {
    for name in MAPS {
        let Some(index) = draft.find(&["ConfigMap"], name) else { continue };
        let data: Entries = serde_json::from_value(draft.objects[index]["data"].clone()).unwrap_or_default();
        let placed = |text: &str| text.replace("data[", &format!("{name}["));
        Config::default().with_map(name, &data).map_err(|faults| placed(&faults.to_string()))?;
        draft.notes.extend(Config::warnings(name, &data).iter().map(|warning| placed(warning)));
    }
    Ok(())
}
