//! A third party's ingress plugin, and the host's refusals.

use ebb_e2e_macros::e2e;
use serde_json::json;

use super::{kingress, split};
use crate::harness::{Certificate, Test, condition, environment, kubectl, system};

#[e2e(needs = [Gateways, Rbac])]
fn a_plugin_gets_only_what_was_granted() {
    let test = Test::start();
    let (name, account) = (&test.name, "--serviceaccount=knative-serving:ebb-controller");
    let _cleanup = system::Undo::by({
        let name = name.clone();
        move || {
            drop(
                system::namespace()
                    .kubectl(&format!("delete plugin,configmap,clusterrole,clusterrolebinding {name}"))
                    .try_run(),
            )
        }
    });
    kubectl(&format!("create clusterrole {name} --verb=get,list,watch --resource=configmaps")).run();
    kubectl(&format!("create clusterrolebinding {name} --clusterrole={name} {account}")).run();
    test.kubectl(&format!("create rolebinding writer --clusterrole=edit {account}")).run();
    let component = environment::variable("EBB_TEST_COMPONENTS") + "/ebb_minimal_ingress.wasm";
    system::namespace().kubectl(&format!("create configmap {name} --from-file=plugin={component}")).run();
    let grant = |kind, access| json!({"apiVersion": "v1", "kind": kind, "access": access});
    let spec = json!({
        "source": {"configMap": {"name": name, "key": "plugin"}},
        "grants": [grant("Service", "Read"), grant("Secret", "Read"), grant("ConfigMap", "Own")],
    });
    test.apply(json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec}));
    let plugin = test.object("plugin", name);
    plugin.until("refuses", |it| condition(it, "Ready")["message"].to_string().contains("gateway: must be set"));
    plugin.patch(json!({"spec": {"configuration": {"gateway": "envoy"}}})).run();
    plugin.until_ready();

    test.kubectl("create service clusterip backend --tcp=80").run();
    Certificate::store(&test, "tls", "example.org");
    let apply = |host: &str, annotation: (&str, String)| {
        let rule = json!({"hosts": [format!("{host}.{name}.test")], "http": {"paths": [{"splits": [split(&test, "backend", 100)]}]}});
        let mut object = kingress("app", name, json!({"rules": [rule]}));
        object["metadata"]["annotations"][annotation.0] = annotation.1.into();
        test.apply(object);
    };
    let written = |host: &str| test.object("configmap", &format!("{host}.{name}.test"));
    let until_says = |words: &str| {
        test.object("kingress", "app").until(words, |it| condition(it, "Ready")["message"].to_string().contains(words))
    };
    apply("first", ("nothing", String::new()));
    written("first").until("exists", |_| true);

    let object = |kind, namespace| {
        (
            "object",
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": "x"}}).to_string(),
        )
    };
    for (annotation, words) in [
        (
            object("ConfigMap", "default"),
            "no grant to write ConfigMap (v1) in the namespace default, so none of its output is used",
        ),
        (object("Service", name), "no grant to write Service"),
        (("object", "{".into()), "not JSON"),
        (("copy", "knative-serving/ebb-ca".into()), "no grant to use the Secret knative-serving/ebb-ca"),
        (("copy", format!("{name}/tls")), "no grant to place a Secret"),
        (("trap", String::new()), "told to trap"),
    ] {
        apply("second", annotation);
        until_says(words);
        assert!(written("second").kubectl("get").refusal().contains("NotFound"));
        written("first").get();
    }
    apply("second", ("nothing", String::new()));
    written("first").until_gone();
    written("second").until("exists", |_| true);

    plugin.patch(json!({"spec": {"configuration": {"read": "Secret"}}})).run();
    until_says("asks to see Secrets, which no plugin may");
}
