//! Labels and annotations that have a webhook or a CNI plugin change a pod, as a service mesh does.
//!
//! A mesh gives each pod an identity and applies its policies by the pod's labels. So where a whole namespace is in a
//! mesh, its revisions keep their pods unless their templates opt out.

use ebb_api::{Entries, serving::Revision};
use kube::{ResourceExt, api::ObjectMeta};

use super::obstacle::Obstacle;

/// Besides these, any key counts that has the word `inject` in its name, as those of Istio, Linkerd, Consul, Kuma, Vault
/// and OpenTelemetry do.
const KEYS: [&str; 9] = [
    "azure.workload.identity/use",
    "dapr.io/enabled",
    "istio.io/dataplane-mode",
    "istio.io/rev",
    "k8s.v1.cni.cncf.io/networks",
    "kubernetes.io/egress-bandwidth",
    "kubernetes.io/ingress-bandwidth",
    "kuma.io/mesh",
    "v1.multus-cni.io/default-network",
];

const OFF: [&str; 6] = ["", "false", "disabled", "none", "no", "off"];

/// A key on a Namespace, and the key with which a pod opts out. The runner's pod does so.
const MESHES: [(&str, Option<&str>); 5] = [
    ("istio-injection", Some("sidecar.istio.io/inject")),
    ("istio.io/rev", Some("sidecar.istio.io/inject")),
    ("linkerd.io/inject", Some("linkerd.io/inject")),
    ("istio.io/dataplane-mode", None),
    ("kuma.io/sidecar-injection", None),
];

pub fn check(revision: &Revision, namespace: &ObjectMeta) -> Result<(), Obstacle> {
    if revision.expects_kserve_agent() {
        return Err(Obstacle::new("Sidecar", "KServe adds its agent to them", "remove the logger and the batcher"));
    }
    let own = || revision.labels().iter().chain(revision.annotations());
    let changes_pod = |key: &str| KEYS.contains(&key) || key.rsplit('/').next().is_some_and(|it| it.contains("inject"));
    if let Some((key, _)) = own().find(|(key, value)| changes_pod(key) && !is_off(value)) {
        return Err(Obstacle::new(
            "Sidecar",
            format!("{key} asks for a change to them"),
            "remove that from the template",
        ));
    }
    let is_on = |entries: &Option<Entries>, key: &str| {
        entries.as_ref().and_then(|it| it.get(key)).is_some_and(|it| !is_off(it))
    };
    for (key, opt_out) in MESHES {
        let has_opted_out = own().any(|(own, value)| Some(own.as_str()) == opt_out && !value.is_empty());
        if (is_on(&namespace.labels, key) || is_on(&namespace.annotations, key)) && !has_opted_out {
            let advice = opt_out.map_or("use a namespace outside the mesh".into(), |key| {
                format!("leave the mesh by turning {key} off in the template")
            });
            return Err(Obstacle::new("Mesh", format!("{key} puts its namespace in a service mesh"), advice));
        }
    }
    Ok(())
}

fn is_off(value: &str) -> bool {
    OFF.iter().any(|off| off.eq_ignore_ascii_case(value))
}
