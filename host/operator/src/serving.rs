//! What a KnativeServing makes of the install.

mod aliases;
mod images;
mod ingress;
#[cfg(test)]
mod tests;

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, MAPS},
    unsupported::{self, Platform},
};
pub use ingress::CLASSES;
use serde_json::{Value, json};

use self::{
    aliases::{CONTROLLER, PROXY, alias},
    images::Release,
};
use crate::{
    download,
    install::{self, Install, labelled},
    object::{self, CONTAINERS, POD},
    overrides,
    rendered::Rendered,
    resource::{Certificates, KnativeServingSpec},
};

pub struct Serving<'a> {
    install: &'a Install,
    spec: &'a KnativeServingSpec,
    release: Release,
}

impl<'a> Serving<'a> {
    /// Fails if `spec.version` is malformed or unsupported.
    pub fn new(install: &'a Install, spec: &'a KnativeServingSpec) -> Result<Self, String> {
        Ok(Self { install, spec, release: Release::choose(install, &spec.common)? })
    }

    /// As `status.version` shows it.
    pub(crate) fn version(&self) -> &str {
        &self.release.name
    }

    pub(crate) fn changes_image_tag(&self) -> bool {
        self.release.tag.is_some()
    }

    pub fn urls(&self) -> Vec<String> {
        let common = &self.spec.common;
        [&common.manifests, &common.additional_manifests]
            .into_iter()
            .flat_map(|manifests| download::urls(manifests, &common.version))
            .collect()
    }

    /// The namespace and the name of the Service by which Istio is recognised.
    pub(crate) fn istio_service(&self) -> (String, String) {
        ingress::istio_service(self.spec)
    }

    /// `downloaded` are the objects at [`Self::urls`]. `class` is the ingress class if the spec names none.
    pub fn render(&self, downloaded: Vec<Value>, class: Option<&str>) -> Result<Rendered, String> {
        let rendered = self.render_supported(downloaded, class)?;
        if rendered.unsupported.is_empty() { Ok(rendered) } else { Err(rendered.unsupported.join("\n")) }
    }

    /// Like [`Self::render`], but leaves it to the caller to report the security settings that have no effect.
    pub(crate) fn render_supported(&self, downloaded: Vec<Value>, class: Option<&str>) -> Result<Rendered, String> {
        let (spec, common, mut rendered) = (self.spec, &self.spec.common, Rendered::new(SYSTEM_NAMESPACE, alias));
        overrides::check(common)?;
        if let Some(knatives) = downloaded.iter().find(|one| is_knative_deployment(one)) {
            return Err(format!(
                "The manifests hold Knative's own Deployment {}, which cannot run beside ebb. Remove their URL.",
                object::name(knatives)
            ));
        }
        if common.manifests.is_empty() {
            rendered.extend(self.install.objects());
        }
        // The operator stays as it was installed, so that no setting can lock it out.
        rendered.objects.retain(|one| !install::belongs_to_operator(one));
        let mut downloaded = downloaded.into_iter().filter(|one| !install::belongs_to_operator(one));
        if !common.manifests.is_empty() {
            rendered.extend(&mut downloaded);
        }
        ingress::add(&mut rendered, self.install, spec, class);
        rendered.extend(downloaded);

        if common.high_availability.as_ref().is_some_and(|wanted| wanted.replicas.is_some()) {
            add_proxy_hpa(&mut rendered);
        }
        if let Some(certificates) = &spec.controller_custom_certs {
            mount_custom_certs(&mut rendered, certificates)?;
        }
        rendered.unsupported.extend(unsupported::in_operator_fields(&json!(spec)).iter().map(ToString::to_string));
        rendered.notes.extend(self.release.note.clone());
        overrides::config(&mut rendered, common);
        overrides::apply(&mut rendered, common, SYSTEM_NAMESPACE);
        images::apply(&mut rendered, &common.registry, &self.release)?;
        validate_config_maps(&mut rendered)?;
        Ok(rendered)
    }
}

fn is_knative_deployment(one: &Value) -> bool {
    let labels = &one["metadata"]["labels"];
    let is_marked =
        labels["app.kubernetes.io/name"] == "knative-serving" || !labels["serving.knative.dev/release"].is_null();
    object::kind(one) == "Deployment" && is_marked && alias(object::name(one)).is_some()
}

fn add_proxy_hpa(rendered: &mut Rendered) {
    let is_scaled = rendered.objects.iter().any(|one| one["spec"]["scaleTargetRef"]["name"] == PROXY);
    if is_scaled || rendered.find(&["Deployment"], PROXY).is_none() {
        return;
    }
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 100}});
    rendered.add(labelled(json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": PROXY, "namespace": SYSTEM_NAMESPACE},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": PROXY},
            "minReplicas": 1,
            "maxReplicas": 20,
            "metrics": [{"type": "Resource", "resource": cpu}],
        },
    })));
}

fn mount_custom_certs(rendered: &mut Rendered, Certificates { kind, name }: &Certificates) -> Result<(), String> {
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
    if let Some(index) = rendered.resolve(&["Deployment"], CONTROLLER, SETTING) {
        let folder = format!("/{VOLUME}");
        rendered.set(index, POD, &["volumes", VOLUME, field], source, SETTING);
        rendered.set(index, CONTAINERS, &["controller", "volumeMounts", VOLUME, "mountPath"], &folder, SETTING);
        let variable = json!({"name": "SSL_CERT_DIR", "value": folder});
        rendered.set(index, CONTAINERS, &["controller", "env", "SSL_CERT_DIR"], variable, SETTING);
    }
    Ok(())
}

/// The webhook checks more, but it may be down, and `ebb manifests -f` has no webhook to ask.
fn validate_config_maps(rendered: &mut Rendered) -> Result<(), String> {
    for name in MAPS {
        let Some(index) = rendered.find(&["ConfigMap"], name) else { continue };
        let mut data: Entries = serde_json::from_value(rendered.objects[index]["data"].clone()).unwrap_or_default();
        let with_map_name = |text: &str| text.replace("data[", &format!("{name}["));
        Config::default().with_map(name, &data).map_err(|faults| with_map_name(&faults.to_string()))?;
        // The webhook would refuse such a map, and with it every other change.
        for refusal in unsupported::in_map(name, &data, name, Platform::Kubernetes) {
            data.retain(|key, _| refusal.path != format!("{name}[{key}]"));
            rendered.objects[index]["data"] = json!(data);
            rendered.unsupported.push(refusal.to_string());
        }
        rendered.notes.extend(Config::warnings(name, &data).iter().map(|warning| with_map_name(warning)));
    }
    Ok(())
}
