//! Whole reviews, with the bundled plugins.

use std::sync::Arc;

use ebb_kube::{Tasks, authorizer::AccessReviews};
use ebb_plugins::Plugins;
use ebb_sandbox::{Sandbox, World};
use ebb_testing::{FakeApi, code_cache};
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};

use super::{Request, Reviewer};

const USER: &str = "developer";

struct Webhooks {
    reviewer: Reviewer,
    _tasks: Tasks,
}

struct Admitted {
    object: Value,
    warnings: String,
}

impl Webhooks {
    async fn start() -> Self {
        let api = FakeApi::new();
        Self::start_in(&api, api.environment()).await
    }

    async fn start_in(api: &FakeApi, environment: ebb_kube::Environment) -> Self {
        let (cluster, mut tasks) = api.cluster_in(environment).await;
        let sandbox = Sandbox::new(Some(code_cache().into())).unwrap();
        let plugins = Plugins::new(cluster.clone(), sandbox, None).unwrap();
        let loading = plugins.clone();
        tasks.spawn("the loop that loads Plugins", async move { loading.run().await });
        plugins.wait_until_loaded(World::Autoscaler).await;
        Self { reviewer: Reviewer::new(&cluster, &plugins), _tasks: tasks }
    }

    /// Mutates and then validates, as the API server does. The error is the message of the refusal.
    async fn admit(&self, mut object: Value, old: Option<&Value>) -> Result<Admitted, String> {
        if let Some(patch) = self.review(Reviewer::mutate, request(&object, old)).await?.patch {
            json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
        }
        let response = self.review(Reviewer::validate, request(&object, old)).await?;
        Ok(Admitted { object, warnings: response.warnings.unwrap_or_default().join("\n") })
    }

    async fn review(
        &self,
        phase: fn(&Reviewer, &Request) -> AdmissionResponse,
        request: Request,
    ) -> Result<AdmissionResponse, String> {
        let reviewer = self.reviewer.for_request();
        loop {
            let response = phase(&reviewer, &request);
            if !reviewer.call_plugins().await {
                return if response.allowed { Ok(response) } else { Err(response.result.message) };
            }
        }
    }
}

fn request(object: &Value, old: Option<&Value>) -> Request {
    let request = json!({
        "uid": "1", "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "userInfo": {"username": USER},
        "kind": {"group": "", "version": "v1", "kind": object["kind"]},
        "resource": {"group": "", "version": "v1", "resource": ""},
        "namespace": "team", "name": object["metadata"]["name"], "object": object, "oldObject": old,
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    serde_json::from_value::<AdmissionReview<_>>(review).unwrap().try_into().unwrap()
}

/// The smallest valid Service, with `spec` merged into its spec.
fn service(spec: Value) -> Value {
    let mut service = json!({
        "apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"namespace": "team", "name": "app"},
        "spec": {"template": {"spec": {"containers": [{"image": "localhost/app"}]}}},
    });
    json_patch::merge(&mut service["spec"], &spec);
    service
}

fn annotated(key: &str, value: &str) -> Value {
    service(json!({"template": {"metadata": {"annotations": {key: value}}}}))
}

fn config_map(name: &str, key: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {key: value}})
}

#[tokio::test(flavor = "multi_thread")]
async fn service_gets_knatives_defaults() {
    let Admitted { object, warnings } = Webhooks::start().await.admit(service(json!({})), None).await.unwrap();
    assert_eq!(object["spec"]["traffic"], json!([{"latestRevision": true, "percent": 100}]));
    let spec = &object["spec"]["template"]["spec"];
    assert_eq!([&spec["timeoutSeconds"], &spec["containerConcurrency"]], [300, 0]);
    assert_eq!(spec["containers"][0]["name"], "user-container");
    assert!(spec["containers"][0]["readinessProbe"]["tcpSocket"].is_object(), "{spec:#}");
    assert_eq!(object["metadata"]["annotations"]["serving.knative.dev/creator"], USER);
    assert_eq!(warnings, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn latency_target_beside_another_class_is_refused_with_the_fix() {
    let mut object = annotated("autoscaling.knative.dev/class", "kpa.autoscaling.knative.dev");
    object["metadata"]["annotations"] = json!({"autoscaling.ebb.dev/p95": "500ms"});
    let refusal = Webhooks::start().await.admit(object, None).await.err().unwrap();
    assert!(refusal.contains("to replace kpa, add autoscaling.ebb.dev/class: latency"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn refusal_names_every_fault() {
    let invalid_service = service(json!({
        "template": {
            "metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "many"}},
            "spec": {
                "containers": [{"image": "", "env": [{"name": "K_SERVICE", "value": "mine"}]}],
                "timeoutSeconds": 100_000, "containerConcurrency": -1,
            },
        },
        "traffic": [{"latestRevision": true, "percent": 60}],
    }));
    let build = json!({"source": {"git": {"url": "ext::sh -c id"}}, "steps": [{"name": "a"}], "timeout": "soon"});
    let invalid_build = service(json!({
        "build": {"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "spec": build},
        "template": {"metadata": {"annotations": {"ebb.dev/build": "{}"}}},
    }));
    let revision_as_build = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "spec": {}});
    let plugin = json!({
        "apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "a"},
        "spec": {
            "source": {"image": "a", "file": "/a"}, "digest": "1", "limits": {"time": "1h"},
            "metricEndpoints": [{"name": "a", "url": "prometheus:9090"}],
            "grants": [{"apiVersion": "v1", "kind": "services", "access": "Read", "namespaces": ["a,b"]}],
        },
    });
    let cases: &[(Value, &[&str])] = &[
        (
            invalid_service,
            &[
                "spec.template.spec.containers[0].image: ",
                "spec.template.spec.containers[0].env[0].name: ",
                "spec.template.spec.timeoutSeconds: ",
                "spec.template.spec.containerConcurrency: ",
                "autoscaling.knative.dev/min-scale",
                "spec.traffic: ",
            ],
        ),
        (annotated("autoscaling.knative.dev/window", "1s"), &["autoscaling.knative.dev/window"]),
        (
            annotated("autoscaling.knative.dev/class", "absent.autoscaling.ebb.dev"),
            &["autoscaling.knative.dev/class", "absent"],
        ),
        (
            invalid_build,
            &[
                "build.spec.source.git.url: ",
                "build.spec.steps[0].image: ",
                "build.spec.timeout: ",
                "[ebb.dev/build]: ",
            ],
        ),
        (service(json!({"build": revision_as_build})), &["is no build"]),
        (
            plugin,
            &[
                "spec.source: ",
                "spec.digest: ",
                "spec.limits.time: ",
                "spec.metricEndpoints[0].url: ",
                "spec.grants[0].kind: ",
                "spec.grants[0].namespaces[0]: ",
            ],
        ),
        (config_map("config-autoscaler", "stable-window", "soon"), &["stable-window"]),
        (config_map("config-defaults", "revision-timeout-seconds", "long"), &["revision-timeout-seconds"]),
        (config_map("config-deployment", "progress-deadline", "never"), &["progress-deadline"]),
        (config_map("config-domain", "example.org", "selector: ["), &["example.org"]),
        (config_map("config-network", "domain-template", "{{.Name"), &["domain-template"]),
        (
            config_map("config-kourier", "trusted-hops-count", "many"),
            &["data[trusted-hops-count]: must be a whole number"],
        ),
        (config_map("config-kourier", "extauthz-host", "nowhere"), &["HOST:PORT"]),
        (annotated("networking.knative.dev/visibility", "cluster-local"), &["move it to metadata.labels"]),
        (
            json!({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": {"name": "a"},
                "spec": {"security": {"securityGuard": {"enabled": true}}}}),
            &["spec.security.securityGuard: this security setting would have no effect"],
        ),
    ];
    let webhooks = Webhooks::start().await;
    for (object, faults) in cases {
        let Err(refusal) = webhooks.admit(object.clone(), None).await else { panic!("admitted: {object:#}") };
        for fault in *faults {
            assert!(refusal.contains(fault), "{fault:?} is missing from: {refusal}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn setting_with_no_effect_is_admitted_with_a_warning() {
    let webhooks = Webhooks::start().await;
    for (object, expected) in [
        (config_map("config-autoscaler", "activator-capacity", "5"), "activator-capacity]: has no effect: "),
        (annotated("autoscaling.knative.dev/target-burst-capacity", "50"), "target-burst-capacity]: has no effect: "),
        (annotated("autoscaling.knative.dev/minscale", "1"), "minscale]: has no effect: "),
    ] {
        let warnings = webhooks.admit(object, None).await.unwrap().warnings;
        assert!(warnings.contains(expected), "{expected:?} is missing from: {warnings}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn named_template_may_be_respelled_but_not_changed() {
    let named = |resources: Value| {
        let spec = json!({"containers": [{"image": "localhost/app", "resources": resources}]});
        service(json!({"template": {"metadata": {"name": "app-blue"}, "spec": spec}}))
    };
    let webhooks = Webhooks::start().await;
    let stored = webhooks.admit(named(json!({"requests": {"cpu": 0.01}})), None).await.unwrap().object;

    let from_go_client = named(json!({"requests": {"cpu": "10m"}, "limits": {}}));
    assert_eq!(webhooks.admit(from_go_client, Some(&stored)).await.err(), None);
    let refusal = webhooks.admit(named(json!({"requests": {"cpu": "20m"}})), Some(&stored)).await.err().unwrap();
    assert!(refusal.contains("spec.template.metadata.name"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn security_setting_with_no_effect_may_stay_or_go_but_not_come_or_change() {
    const KEY: &str = "queue-sidecar-tls-min-version";
    let (webhooks, stored) = (Webhooks::start().await, config_map("config-deployment", KEY, "1.3"));
    let without = config_map("config-deployment", "progress-deadline", "60s");
    let mut edited = stored.clone();
    edited["data"]["progress-deadline"] = "60s".into();

    for (new, old) in
        [(&stored, None), (&edited, Some(&without)), (&config_map("config-deployment", KEY, "1.2"), Some(&stored))]
    {
        let refusal = webhooks.admit(new.clone(), old).await.err().unwrap();
        assert!(refusal.contains(&format!("data[{KEY}]: ")) && refusal.contains("remove the key"), "{refusal}");
    }
    assert!(webhooks.admit(edited, Some(&stored)).await.unwrap().warnings.contains(KEY));
    assert_eq!(webhooks.admit(without, Some(&stored)).await.unwrap().warnings, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn build_whose_access_review_is_throttled_is_told_to_try_again() {
    let api = FakeApi::new();
    let too_many = |_| async { axum::http::Response::builder().status(429).body(kube::client::Body::empty()) };
    let mut environment = api.environment();
    environment.capabilities.authorizer = Arc::new(AccessReviews(kube::Client::new(tower::service_fn(too_many), "")));
    let reviewer = Webhooks::start_in(&api, environment).await.reviewer.for_request();
    let steps = json!({"steps": [{"name": "one", "image": "builder"}]});
    let build = json!({"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "spec": steps});
    let mut service = service(json!({"build": build}));
    service["metadata"]["annotations"] = json!({"ebb.dev/build-kinds": r#"[["batch/v1","Job"]]"#});
    let result = loop {
        let response = reviewer.validate(&request(&service, None));
        if !reviewer.call_plugins().await {
            break json!(response.result);
        }
    };
    assert_eq!([&result["code"], &result["details"]["retryAfterSeconds"]], [429, 2], "{result}");
}
