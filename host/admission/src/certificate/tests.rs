//! Which certificate is stored, trusted and served, by what was stored before.

use ebb_api::v1alpha1::DEFINITIONS;
use ebb_kube::Tasks;
use ebb_testing::{FakeApi, settle};
use serde_json::Value;
use tokio::time::advance;

use super::*;

const CONFIGURATIONS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
const DEFINITION: &str = "CustomResourceDefinition";

/// A new install, which trusts nothing yet.
fn installed() -> FakeApi {
    let api = FakeApi::new();
    for kind in CONFIGURATIONS {
        let (version, webhooks) = ("admissionregistration.k8s.io/v1", json!([{"name": "serving", "clientConfig": {}}]));
        api.install(version, kind);
        api.put(
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": CONFIGURATION}, "webhooks": webhooks}),
        );
    }
    let version = "apiextensions.k8s.io/v1";
    let spec = json!({"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": {}}}});
    api.install(version, DEFINITION);
    api.put(json!({"apiVersion": version, "kind": DEFINITION, "metadata": {"name": DEFINITIONS[0]}, "spec": spec}));
    api
}

async fn start(api: &FakeApi) -> (Arc<Certificates>, Tasks) {
    let mut tasks = Tasks::default();
    let certificates = Certificates::start(&api.client(), &mut tasks);
    settle().await;
    (certificates, tasks)
}

fn put(api: &FakeApi, issued: Issued) {
    let data = Value::from_iter(issued.entries().map(|(entry, text)| (entry, json!(ByteString(text.into())))));
    let metadata = json!({"namespace": SYSTEM_NAMESPACE, "name": SECRET});
    api.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
}

fn stored(api: &FakeApi) -> Issued {
    Issued::read(&serde_json::from_value(api.get("Secret", SECRET)).unwrap()).unwrap()
}

fn served(certificates: &Certificates) -> String {
    certificates.0.borrow().as_ref().unwrap().0.certificate.clone()
}

/// Whether each webhook configuration, and then the definition, has this bundle.
fn trusts(api: &FakeApi, bundle: &str) -> [bool; 3] {
    let [mutating, validating] = CONFIGURATIONS.map(|kind| api.get(kind, CONFIGURATION)["webhooks"][0].take());
    let conversion = api.get(DEFINITION, DEFINITIONS[0])["spec"]["conversion"]["webhook"].take();
    [mutating, validating, conversion].map(|hook| hook["clientConfig"]["caBundle"] == json!(ByteString(bundle.into())))
}

#[tokio::test(start_paused = true)]
async fn a_certificate_is_issued_unless_a_good_one_is_stored() {
    let aged = |days: i32| Issued::new(None, Timestamp::now() - DAY * days).unwrap();
    for (case, before, write, trusted) in [
        ("none", None, Some("create Secret ebb-webhook"), 1),
        ("good", Some(aged(RENEWAL_DAYS - 1)), None, 1),
        ("due", Some(aged(RENEWAL_DAYS + 1)), Some("patch Secret ebb-webhook"), 2),
        ("another key", Some(Issued { key: aged(0).key, ..aged(0) }), Some("patch Secret ebb-webhook"), 1),
    ] {
        let api = installed();
        before.into_iter().for_each(|before| put(&api, before));
        let (certificates, _tasks) = start(&api).await;
        let (writes, after) = (api.take_summary(), stored(&api));
        assert_eq!(writes.iter().map(String::as_str).find(|write| write.contains("Secret")), write, "{case}");
        assert_eq!(after.bundle.matches("BEGIN CERTIFICATE").count(), trusted, "{case}");
        assert_eq!((trusts(&api, &after.bundle), served(&certificates)), ([true; 3], after.certificate), "{case}");

        let _second_replica = start(&api).await;
        assert_eq!(api.take_summary(), [""; 0], "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_certificate_is_served_until_the_new_one_is_trusted() {
    let api = installed();
    let (certificates, _tasks) = start(&api).await;
    let old = served(&certificates);
    api.remove("Secret", SECRET);
    settle().await;
    let new = stored(&api);
    assert!(new.certificate != old && new.bundle.contains(&old));
    assert_eq!((trusts(&api, &new.bundle), served(&certificates)), ([true; 3], old));
    advance(BUNDLE_PROPAGATION).await;
    settle().await;
    assert_eq!(served(&certificates), new.certificate);
}

#[tokio::test(start_paused = true)]
async fn a_definition_that_cannot_be_patched_is_retried_and_does_not_stop_the_webhook() {
    let api = installed();
    api.refuse("patch CustomResourceDefinition", 403, "forbidden");
    let (certificates, _tasks) = start(&api).await;
    let issued = stored(&api);
    assert_eq!((trusts(&api, &issued.bundle), served(&certificates)), ([true, true, false], issued.certificate));
    api.stop_refusing();
    advance(Duration::from_secs(30)).await;
    settle().await;
    assert_eq!(trusts(&api, &issued.bundle), [true; 3]);
}
