//! The pod that a namespace's Wasm revisions share.

use anyhow::{Result, ensure};
use ebb_e2e_macros::e2e;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{ask, guest_named};
use crate::harness::{App, HttpClient, Test, condition, ebb, eventually, items, text};

const RUNNER: &str = "ebb.dev/runner";

fn guest(name: &str) -> App {
    guest_named(name, "CLUSTER_REGISTRY").restricted().scaling("window", "6s")
}

/// The proxy sends no POST twice, so it hides no loss.
fn post(client: &HttpClient) -> Result<()> {
    let (status, body) = client.fetch(client.request("/sleep/50").method(Method::POST))?;
    ensure!(status == StatusCode::OK, "{status}: {body}");
    Ok(())
}

#[track_caller]
fn until_replaced(test: &Test, old: &Value) -> Value {
    test.object("pod", text(&old["metadata"]["name"])).until_gone();
    test.until_pods(RUNNER, 1).remove(0)
}

#[e2e(needs = [Kubelet])]
fn revisions_share_a_pod_with_no_token_that_goes_with_the_last_service() {
    let test = Test::start();
    test.restrict();
    test.kubectl("create secret generic key --from-literal=KEY=first").run();
    let one = test.deploy(&guest("one").container("envFrom", json!([{"secretRef": {"name": "key"}}])));
    let runner = test.until_pods(RUNNER, 1).remove(0);
    let two = test.deploy(&guest("two"));
    assert_eq!([ask(&one, "/env/KEY").1.as_str(), &ask(&two, "/env/K_SERVICE").1], ["first", "two"]);
    assert_eq!(ask(&two, "/env/KEY").0, 409);
    assert_eq!(ask(&two, "/env/EBB_POD_KEY").0, 409);

    test.object("secret", "key").patch(json!({"stringData": {"KEY": "second"}})).run();
    eventually("the new value arrives", || {
        ensure!(ask(&one, "/env/KEY").1 == "second");
        Ok(())
    });
    test.object("revision", "two-00001").until_status("desiredReplicas", 0);
    let logs = ebb(&format!("logs two --namespace {}", test.name)).run();
    assert!(logs.contains("began /env/K_SERVICE") && logs.matches("began /env/KEY").count() == 1, "{logs}");
    assert_eq!(ask(&two, "/env/K_REVISION").1, "two-00001");

    let pods = test.kubectl("get pods").json();
    let [pod] = items(&pods["items"]) else { panic!("{pods:#}") };
    assert_eq!(pod["metadata"]["uid"], runner["metadata"]["uid"]);
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    assert!(items(&pod["spec"]["volumes"]).iter().all(|volume| volume["emptyDir"].is_object()), "{pod:#}");

    test.kubectl("delete ksvc --all").run();
    test.until_pods(RUNNER, 0);
    eventually("nothing of the runner is left", || {
        let left = test.kubectl("get deployments,networkpolicies,secrets --output=name").run();
        ensure!(left.trim() == "secret/key", "{left}");
        Ok(())
    });
}

#[e2e(needs = [Kubelet])]
fn runner_that_is_evicted_or_rolled_out_and_a_revision_that_moves_lose_no_request() {
    let test = Test::start();
    let client = test.deploy(&guest("app").spec("containerConcurrency", 2));
    let revision = test.object("revision", "app-00001");
    client.under_load_of(post, || {
        let first = test.until_pods(RUNNER, 1).remove(0);
        let name = text(&first["metadata"]["name"]);
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", test.name);
        test.kubectl(&format!("create --raw {path}")).manifest(eviction).run();
        let second = until_replaced(&test, &first);
        test.kubectl("rollout restart deployment/ebb-runner").run();
        until_replaced(&test, &second);

        let selector = json!({"matchLabels": {"serving.knative.dev/service": "app"}});
        test.apply(json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "only-app"},
            "spec": {"podSelector": selector, "policyTypes": ["Egress"], "egress": [{}]},
        }));
        let moved = revision.until_status("isolation", "pod");
        assert!(text(&condition(&moved, "SharedRunner")["message"]).contains("only-app"), "{moved:#}");
        test.until_pods(RUNNER, 0);
        eventually("a pod of its own answers", || post(&client));

        test.kubectl("delete networkpolicy only-app").run();
        revision.until_status("isolation", "shared");
        test.until_service_pods("app", 0);
    });

    // Kubernetes deletes a namespace's pods before its Services, and makes no runner to take over.
    test.kubectl(&format!("delete namespace {} --wait=false", test.name)).run();
    test.until_pods(RUNNER, 0);
}
