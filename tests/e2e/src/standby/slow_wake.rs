//! A request for a stopped app that has not ended yet.

use ebb_e2e_macros::e2e;
use serde_json::json;

use super::service::{Mode, Service};
use crate::harness::{Test, condition};

#[e2e(needs = [Kubelet])]
fn app_that_is_slow_to_end_keeps_its_grace_while_another_pod_serves() {
    let test = Test::start();
    let app = Mode::Stopped.app().env("IGNORE_SIGTERM", "true").scaling("max-scale", "1").spec("timeoutSeconds", 60);
    // The other pod takes longer to start than a proxy waits for a pod that fails its probe.
    let app = app.env("READY_AFTER_MS", "6000").container("readinessProbe", json!({"httpGet": {"path": "/ready"}}));
    let service = Service::deploy(&test, Mode::Stopped, app);
    service.until_logged("the app was told to end", |log| log.ends_with("SIGTERM\n"));

    assert_ne!(service.client.get("/")["pod"], service.pod_name());
    service.pod().until("is being deleted", |pod| !pod["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(condition(&service.revision().get(), "Ready")["status"], "True");
}
