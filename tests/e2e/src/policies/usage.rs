//! A policy reads what its pods use, with no Prometheus.

use anyhow::{Context, ensure};
use ebb_e2e_macros::e2e;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::harness::{App, HttpClient, Test, condition, eventually, text};

#[e2e]
fn policy_sees_the_processor_and_memory_use_of_a_container_and_of_components() {
    let test = Test::start();
    let component = |name| App::named(name).spec("runtimeClassName", "wasm").container("image", "bundled://hello");
    let apps =
        [App::named("container"), component("alone").annotation("ebb.dev/isolation", "pod"), component("shared")];
    for app in apps.clone() {
        let resources = json!({"requests": {"cpu": "50m"}, "limits": {"memory": "256Mi"}});
        let app = app.container("resources", resources).scaling("class", "faulty.autoscaling.ebb.dev");
        test.apply(app.annotation("autoscaling.ebb.dev/misbehave", "read-usage"));
    }
    let clients = apps.map(|app| {
        let url = test.object("ksvc", app.name()).until_ready()["status"]["url"].take();
        (format!("{}-00001", app.name()), HttpClient::at(text(&url)))
    });
    for (revision, _) in &clients {
        let (name, memory_bytes) = eventually(&format!("the policy of {revision} sees a pod at work"), || {
            clients.iter().for_each(|(_, client)| assert!(client.status("/").is_success()));
            let autoscaler = test.object("podautoscaler", revision).get();
            let state: ByteString = serde_json::from_value(autoscaler["status"]["state"].clone())?;
            let (state, health) = (String::from_utf8(state.0)?, condition(&autoscaler, "PolicyHealthy"));
            let pod =
                state.strip_prefix("Some(0.05) Some(268435456)\n").with_context(|| format!("{state} {health}"))?;
            let [name, cores, bytes] = Vec::from_iter(pod.split(' '))[..] else { anyhow::bail!("{state}") };
            ensure!(cores.parse::<f64>()? > 0.0, "{state}");
            Ok((name.to_owned(), bytes.parse::<u64>()?))
        });
        assert!(name.starts_with(revision) && memory_bytes <= 256 << 20, "{name} uses {memory_bytes} bytes");
        // A component holds memory only during a request.
        if revision.starts_with("container") {
            assert_eq!(test.until_service_pods("container", 1)[0]["metadata"]["name"], name);
            assert!(memory_bytes > 100 << 10, "{memory_bytes} bytes");
        }
    }
}
