//! Turns a pod whose image is a Wasm component into one in which `ebb` serves that component.

use ebb_api::{
    quantity,
    serving::Revision,
    wasm::{COMMAND, PULL_SECRETS, SETTINGS_VARIABLE, Settings},
};
use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::api::resource::Quantity};
use kube::ResourceExt;
use serde_json::{from_value, json};

/// What the container may use beyond the component's own limit: the runtime, and the compiler while it starts.
const RUNTIME_BYTES: u64 = 256 << 20;

pub fn run_in_ebb(
    pod: &mut PodSpec,
    revision: &Revision,
    ebb_image: &str,
    pull_secrets: &[String],
) -> serde_json::Result<()> {
    pod.runtime_class_name = None;
    let Some(container) = pod.containers.first_mut() else { return Ok(()) };
    let image = container.image.replace(ebb_image.into()).unwrap_or_default();
    let settings = Settings { cpu_millis: None, ..Settings::of(&revision.spec, revision.annotations(), &image) };
    container.image_pull_policy = Some("IfNotPresent".into());
    container.command = Some(COMMAND.map(Into::into).into());
    if quantity::limit(container, "memory").is_some() {
        let total = Quantity(settings.memory_bytes.saturating_add(RUNTIME_BYTES).to_string());
        container.resources.get_or_insert_default().limits.get_or_insert_default().insert("memory".into(), total);
    }

    // The kubelet would expand `$(NAME)` in a path.
    let value = serde_json::to_string(&settings)?.replace('$', "$$");
    let environment = container.env.get_or_insert_default();
    environment.retain(|variable| variable.name != SETTINGS_VARIABLE);
    environment.push(from_value(json!({"name": SETTINGS_VARIABLE, "value": value}))?);

    for (index, secret) in pull_secrets.iter().enumerate() {
        let name = format!("ebb-pull-secret-{index}");
        let mount = json!({"name": name, "mountPath": format!("{PULL_SECRETS}/{index}"), "readOnly": true});
        container.volume_mounts.get_or_insert_default().push(from_value(mount)?);
        let volume = json!({"name": name, "secret": {"secretName": secret, "optional": true}});
        pod.volumes.get_or_insert_default().push(from_value(volume)?);
    }
    Ok(())
}
