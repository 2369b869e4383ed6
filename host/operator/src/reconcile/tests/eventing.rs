use super::*;
use crate::eventing::NAMESPACE;

const BROKERS: &str = "eventing.example.com/v1";

fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", NAMESPACE, name)
}

fn deployment(name: &str, replicas: u16, version: &str) -> Value {
    let container = json!({"name": "main", "image": format!("example.com/{name}:{version}")});
    let mut deployment = object("apps/v1", "Deployment", NAMESPACE, name);
    deployment["spec"] = json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
    deployment
}

/// Serves two releases of a small stand-in for Eventing.
async fn fixture_without_brokers() -> Fixture {
    let test = Fixture::new(Component::Eventing).await;
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "brokers"},
        "spec": {"group": "eventing.example.com", "names": {"kind": "Broker"}},
    });
    for version in ["1.21.4", "1.22.2"] {
        let mut job = object("batch/v1", "Job", NAMESPACE, "migrate");
        job["spec"] = json!({"release": version});
        let mut defaults = config_map("config-ping-defaults");
        defaults["data"] = json!({"data-max-size": "-1"});
        for (file, objects) in [
            ("eventing-core", json!([crd, deployment("controller", 1, version), defaults])),
            ("in-memory-channel", json!([deployment("dispatcher", 0, version)])),
            ("mt-channel-broker", json!([object(BROKERS, "Broker", NAMESPACE, "built-in")])),
            ("eventing-post-install", json!([job])),
        ] {
            let path = format!("knative/eventing/releases/download/knative-v{version}/{file}.yaml");
            test.serve(&path, json!({"items": objects}));
        }
    }
    let redis = "knative-extensions/eventing-redis/releases/download/knative-v1.21.0/redis-source.yaml";
    test.serve(redis, config_map("redis"));
    test
}

async fn fixture() -> Fixture {
    let test = fixture_without_brokers().await;
    test.api.install(BROKERS, "Broker");
    test
}

/// The writes, with the hash left out of a Job's name.
fn writes(test: &Fixture) -> Vec<String> {
    test.writes().into_iter().map(|write| write.split_inclusive("Job migrate").next().unwrap().into()).collect()
}

#[tokio::test]
async fn install_waits_until_the_kinds_of_its_own_crds_are_served() {
    let test = fixture_without_brokers().await;
    let spec = json!({"version": "1.21", "source": {"redis": {"enabled": true}}, "high-availability": {"replicas": 2}});
    test.api.refuse("apply CustomResourceDefinition", 403, "user cannot patch customresourcedefinitions");
    test.assert_fails(spec.clone(), "Forbidden", "--operator-admin").await;
    test.api.stop_refusing();

    let status = test.configure(spec).await;
    assert_eq!(
        (&*status.version, &*status.common.condition(READY).message),
        ("", "The kind Broker is not served yet.")
    );
    let expected = [
        "apply CustomResourceDefinition brokers",
        "apply Deployment controller",
        "apply ConfigMap config-ping-defaults",
        "apply Deployment dispatcher",
        "apply Job migrate",
        "apply ConfigMap redis",
    ];
    assert_eq!(writes(&test), expected);
    assert_eq!(
        ["controller", "dispatcher"].map(|name| test.api.get("Deployment", name)["spec"]["replicas"].take()),
        [2, 0]
    );

    test.api.install(BROKERS, "Broker");
    test.finish_rollouts();
    assert_eq!(test.reconcile().await, InstallState::Installed);
    assert_eq!(writes(&test), ["apply Broker built-in"]);
    let status = test.status("main");
    assert_eq!(
        (&*status.version, status.manifests.len(), status.common.condition(READY)),
        ("1.21.4", 5, Condition::ok())
    );
}

#[tokio::test]
async fn only_what_the_spec_configures_is_repaired() {
    for (mut spec, expected) in [
        (json!({}), &[][..]),
        (json!({"config": {"ping-defaults": {"data-max-size": "9"}}}), &["apply ConfigMap config-ping-defaults"]),
        (json!({"workloads": [{"name": "dispatcher", "replicas": 0}]}), &["apply Deployment dispatcher"]),
    ] {
        let test = fixture().await;
        spec["version"] = "1.21".into();
        test.assert_installs(spec.clone()).await;
        test.api.patch("ConfigMap", "config-ping-defaults", json!({"data": {"data-max-size": "1"}}));
        test.api.patch("Deployment", "dispatcher", json!({"spec": {"replicas": 3}}));
        // A Job that has ended and deleted itself must not run again.
        test.api.remove("Job", crate::object::name(&test.api.all("Job")[0]));
        test.assert_installs(spec).await;
        assert_eq!(test.writes(), expected);
    }
}

#[tokio::test]
async fn upgrade_skips_no_minor_keeps_scaled_pods_and_prunes_what_is_left_over() {
    let test = fixture().await;
    test.assert_installs(json!({"version": "1.21", "source": {"redis": {"enabled": true}}})).await;
    test.api.patch("Deployment", "dispatcher", json!({"spec": {"replicas": 3}}));
    test.assert_fails(json!({"version": "1.7"}), "InvalidVersion", "knows 1.21 to 1.23").await;
    test.assert_fails(json!({"version": "1.23"}), "VersionSkipped", "Go to 1.22 first").await;

    assert_eq!(test.assert_installs(json!({"version": "1.22"})).await.version, "1.22.2");
    let expected = [
        "apply Deployment controller",
        "apply Deployment dispatcher",
        "apply Job migrate",
        "delete Job migrate",
        "delete ConfigMap redis",
    ];
    assert_eq!(writes(&test), expected);
    assert_eq!(test.pod_spec("controller")["containers"][0]["image"], "example.com/controller:1.22.2");
    assert_eq!(test.api.get("Deployment", "dispatcher")["spec"]["replicas"], 3);
}

#[tokio::test]
async fn custom_manifests_and_deletion_remove_everything_but_crds_and_the_users_objects() {
    let test = fixture().await;
    test.serve("custom", config_map("custom"));
    test.assert_installs(json!({"version": "1.22"})).await;
    test.api.put(object(BROKERS, "Broker", NAMESPACE, "mine"));

    test.assert_installs(json!({"version": "1.22", "manifests": test.manifests(&["custom"])})).await;
    let expected = [
        "apply ConfigMap custom",
        "delete Job migrate",
        "delete Broker built-in",
        "delete Deployment dispatcher",
        "delete ConfigMap config-ping-defaults",
        "delete Deployment controller",
    ];
    assert_eq!(writes(&test), expected);

    test.api.remove("KnativeEventing", "main");
    assert_eq!(test.reconcile().await, InstallState::NoResource);
    assert_eq!(test.writes(), ["delete ConfigMap custom"]);
}
