//! Who may call a Service, with real pods, addresses and service-account tokens. The cluster's network enforces no
//! NetworkPolicy, so each refusal is the proxy's.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, Test, ebb, eventually, kubectl, system, text};

/// Waits until a call from the test's pod `caller` is refused with these words.
#[track_caller]
fn until_refused(test: &Test, url: &str, words: &str) {
    eventually(&format!("{url} is refused"), || {
        let answer = test.kubectl(&format!("exec caller -- /ebb-test-app get {url}")).try_run();
        let refusal = format!("{:#}", answer.err().unwrap_or_else(|| anyhow::anyhow!("it was let in")));
        ensure!(refusal.contains("403 Forbidden") && refusal.contains(words), "{refusal}");
        Ok(())
    });
}

#[e2e(needs = [Kubelet, Install])]
fn policy_and_allow_callers_decide_which_pods_may_call() {
    let (team, other) = (Test::start(), Test::start());
    let system_pods = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "knative-serving"}}});
    let spec = json!({"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}, system_pods]}]});
    team.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "own"}, "spec": spec}));
    let public = team.deploy(&App::named("app").scaling("initial-scale", "0"));
    let (service, url) = (team.object("ksvc", "app"), format!("http://app.{}", team.name));
    let [caller, _] = [&team, &other].map(|test| test.start_caller());

    let cause = format!("the pod {}/caller", other.name);
    until_refused(&other, &url, &cause);
    eventually("the owner sees it", || {
        let events = team.kubectl("get events --field-selector=reason=CallerRefused,involvedObject.name=app").run();
        ensure!(events.contains(&cause) && events.contains("the NetworkPolicy own"), "{events}");
        Ok(())
    });
    team.until_service_pods("app", 0);
    assert_eq!(team.get_from(caller, &url)["env"]["K_SERVICE"], "app");
    public.get("/");
    let listed = format!("{}/app, because of the NetworkPolicy own", team.name);
    for command in [format!("migrate --namespace={}", team.name), "doctor".into()] {
        let report = ebb(&command).try_run().unwrap_or_else(|error| format!("{error:#}"));
        assert!(report.contains(&listed), "{report}");
    }

    team.object("networkpolicy", "own").kubectl("delete").run();
    service.kubectl("annotate").argument(format!("ebb.dev/allow-callers={}/default", other.name)).run();
    until_refused(&team, &url, "ebb.dev/allow-callers");
    let written = team.object("networkpolicy", "app-ebb-proxy-only");
    written.until("exists", |_| true);
    other.get_from(caller, &url);
    service.kubectl("annotate").argument("ebb.dev/allow-callers-").run();
    written.until_gone();
    team.get_from(caller, &url);
}

#[e2e(needs = [Gateways, Kubelet, Install])]
fn pod_cannot_use_the_port_for_gateways() {
    let test = Test::start();
    let class = "kourier.ingress.networking.knative.dev";
    let app = App::named("app").service_annotation("networking.knative.dev/ingress.class", class);
    test.deploy(&app).through("KOURIER").get("/");
    let host = format!("app.{}.example.com", test.name);
    let alias = json!({"ip": system::pods_of("proxy")[0]["status"]["podIP"], "hostnames": [host]});
    let container = json!({"name": "caller", "image": crate::harness::environment::pinned_app_image()});
    let spec = json!({"containers": [container], "hostAliases": [alias]});
    test.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"}, "spec": spec}));
    until_refused(&test, &format!("http://{host}:8083/"), "only for gateways");
}

#[e2e(needs = [Rbac])]
fn service_account_token_is_required_and_names_its_subject() {
    let test = Test::start();
    let issuer = kubectl("get --raw /.well-known/openid-configuration").run();
    let issuer: serde_json::Value = serde_json::from_str(&issuer).unwrap();
    let app = App::named("app").scaling("initial-scale", "0").service_annotation("ebb.dev/jwt-audience", "app");
    assert!(test.kubectl("apply").manifest(&app).refusal().contains("must be set together"));
    let client = test.deploy(&app.service_annotation("ebb.dev/jwt-issuer", text(&issuer["issuer"])));
    let with_token = |audience: &str| {
        let token = test.kubectl(&format!("create token default --audience={audience}")).run();
        client.request("/").header("authorization", format!("Bearer {}", token.trim())).header("ebb-subject", "forged")
    };

    assert_eq!(client.status("/"), StatusCode::UNAUTHORIZED);
    let (status, cause) = client.fetch(with_token("other")).unwrap();
    assert!(status == StatusCode::UNAUTHORIZED && cause.contains("another audience"), "{status}: {cause}");
    test.until_service_pods("app", 0);
    let report = client.try_report(with_token("app")).unwrap();
    assert_eq!(report["headers"]["ebb-subject"], format!("system:serviceaccount:{}:default", test.name));
}
