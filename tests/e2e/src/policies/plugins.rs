//! The Plugin resource: where a policy comes from, and how it is replaced.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{TestPlugin, built, push};
use crate::harness::{App, Test, condition, ebb, environment, items, kubectl, system, text};

fn message(plugin: &Value) -> String {
    condition(plugin, "Ready")["message"].to_string()
}

#[e2e]
fn bundled_plugins_are_listed_and_come_back() {
    let test = Test::start();
    let plugin = test.object("plugin", "predictive");
    plugin.until_ready();
    plugin.kubectl("delete").run();
    let status = &plugin.until_ready()["status"];
    assert_eq!(json!([status["source"], status["interface"]]), json!(["bundled", "ebb:plugin/policy@0.1.0"]));
    assert_eq!(status["digest"], ebb("plugin inspect predictive").json()["digest"]);

    let (table, list) = (kubectl("get plugins").run(), ebb("plugin list").json());
    for (name, kind) in [("kpa", "autoscaler"), ("schedule", "autoscaler"), ("kourier", "ingress")] {
        assert!(table.lines().any(|line| line.split_whitespace().take(3).eq([name, kind, "bundled"])), "{table}");
        assert!(items(&list["plugins"]).iter().any(|one| one["name"] == name && one["kind"] == kind), "{list}");
    }
}

#[e2e]
fn an_update_loses_no_request_and_a_broken_one_leaves_the_old_version() {
    let test = Test::start();
    let (first, second) = (push(&test, "first", &built("faulty")), push(&test, "second", &built("example_policy")));
    let plugin = TestPlugin::new(&test, json!({"source": {"image": first["image"]}, "digest": first["digest"]}));
    assert_eq!(plugin.until_ready()["status"]["digest"], first["digest"]);
    let client = test.deploy(&App::named("app").scaling("class", &plugin.class()));
    let autoscaler = test.object("podautoscaler", "app-00001");

    let not_a_plugin = format!("{}/ebb-test-guest", environment::variable("CLUSTER_REGISTRY"));
    let other_world = push(&test, "ingress", &built("minimal_ingress"));
    client.under_load(|| {
        for (spec, words) in [
            (json!({"source": {"image": second["image"]}}), "and spec.digest asks for"),
            (json!({"source": {"image": not_a_plugin}, "digest": null}), "but exports wasi:http"),
            (json!({"source": {"image": other_world["image"]}}), "is of the world ingress"),
            (json!({"source": {"image": environment::app_image()}}), "not a Wasm artifact"),
            (json!({"source": {"image": second["image"]}, "configuration": {"spar": "1"}}), "spar: is not a parameter"),
            (json!({"configuration": {"spar": null, "spare": "x"}}), "spare: must be a whole"),
        ] {
            plugin.patch(json!({"spec": spec})).run();
            let status = plugin.until(words, |plugin| message(plugin).contains(words));
            assert_eq!(status["status"]["digest"], first["digest"]);
            assert_eq!(*condition(&autoscaler.get(), "PolicyHealthy"), Value::Null);
        }
        plugin.patch(json!({"spec": {"configuration": {"spare": "2"}}})).run();
        assert_eq!(plugin.until_ready()["status"]["digest"], second["digest"]);
        let scaled = autoscaler.until_status("actualScale", 3);
        assert!(text(&scaled["status"]["reason"]).ends_with("and 2 to spare"), "{scaled:#}");
    });

    drop(plugin);
    let orphan = autoscaler.until_condition("PolicyHealthy", "False");
    assert!(text(&condition(&orphan, "PolicyHealthy")["message"]).contains("there is no Plugin"), "{orphan:#}");
    assert_eq!(client.revision(), "app-00001");
}

#[e2e]
fn an_invalid_plugin_is_refused() {
    let spec = json!({"source": {"image": "a"}, "limits": {"time": "1h"}});
    let plugin = json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "a"}, "spec": spec});
    let refusal = kubectl("create").manifest(plugin).refusal();
    assert!(refusal.contains("spec.limits.time: "), "{refusal}");
}

#[e2e(needs = [PrivateRegistry])]
fn a_policy_is_pushed_with_a_login_and_pulled_with_a_secret() {
    let (test, home) = (Test::start(), tempfile::tempdir().unwrap());
    let [server, login, authority] =
        ["", "_LOGIN", "_CA"].map(|end| environment::variable(&format!("CLUSTER_PRIVATE_REGISTRY{end}")));
    let (image, (user, password)) = (format!("{server}/{}:v1", test.name), login.split_once(':').unwrap());
    let push = || {
        let command = ebb(&format!("plugin push {} {image}", built("faulty"))).variable("SSL_CERT_FILE", &authority);
        command.variable("DOCKER_CONFIG", home.path().to_str().unwrap())
    };
    assert!(push().refusal().contains("docker login"));
    let logins = json!({"auths": {&server: {"username": user, "password": password}}});
    std::fs::write(home.path().join("config.json"), logins.to_string()).unwrap();
    push().run();

    let name = test.name.clone();
    let plugin = TestPlugin::new(&test, json!({"source": {"image": image, "pullSecrets": [{"name": name}]}}));
    plugin.until("names the secret", |plugin| message(plugin).contains("does not exist"));
    let secret = format!("--docker-server={server} --docker-username={user} --docker-password={password}");
    system::namespace().kubectl(&format!("create secret docker-registry {name} {secret}")).run();
    let _secret = system::Undo::by(move || drop(system::namespace().object("secret", &name).kubectl("delete").run()));
    plugin.until_ready();
}
