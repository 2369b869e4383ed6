//! What the install may do in the cluster.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, HttpClient, Scraper, Test, eventually, items, kubectl, system, text};

#[e2e(needs = [Install])]
fn ebb_runs_restricted_and_read_only() {
    let _test = Test::start();
    // The API server warns of each running pod that the new level would refuse.
    kubectl("label namespace knative-serving pod-security.kubernetes.io/enforce=restricted")
        .argument("--overwrite")
        .argument("--dry-run=server")
        .argument("--warnings-as-errors")
        .run();
    for name in ["ebb-controller", "ebb-proxy"] {
        let deployment = system::namespace().object("deployment", name).get();
        let [container] = items(&deployment["spec"]["template"]["spec"]["containers"]) else {
            panic!("expected one container: {deployment:#}");
        };
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true, "{container:#}");
        assert!(container["readinessProbe"].is_object(), "{container:#}");
    }
}

#[e2e(needs = [Install])]
fn each_component_has_only_the_rights_it_needs() {
    let test = Test::start();
    let can = |component: &str, action: &str| {
        let deployment = system::namespace().object("deployment", &format!("ebb-{component}")).get();
        let account = text(&deployment["spec"]["template"]["spec"]["serviceAccountName"]);
        test.kubectl(&format!("auth can-i {action} --as=system:serviceaccount:knative-serving:{account}"))
    };
    assert_eq!(can("controller", "patch deployments").run().trim(), "yes");
    // OpenShift asks this.
    assert_eq!(
        can("controller", "create endpointslices.discovery.k8s.io --subresource=restricted").run().trim(),
        "yes"
    );
    for (component, action) in [
        ("controller", "create configmaps"),
        ("controller", "create pods --subresource=exec"),
        ("controller", "create rolebindings"),
        ("controller", "get nodes --subresource=proxy"),
        ("controller", "create serviceaccounts/ebb-operator --subresource=token --namespace=knative-serving"),
        ("controller", "patch customresourcedefinitions/plugins.ebb.dev"),
        ("operator", "create deployments"),
        ("operator", "patch clusterroles/ebb-operator"),
        ("proxy", "list secrets"),
        ("proxy", "patch deployments"),
        ("proxy", "patch pods"),
        ("proxy", "patch routes.serving.knative.dev --subresource=status"),
    ] {
        let answer = can(component, action).refusal();
        assert!(answer.starts_with("no"), "may the {component} {action}? {answer}");
    }
}

#[e2e(needs = [Install])]
fn metrics_need_https_and_the_token_of_a_reader() {
    let test = Test::start();
    let scraper = Scraper::new(&test);
    let (reader, stranger) = (scraper.token(), test.kubectl("create token default").run());
    for component in ["controller", "proxy", "operator"] {
        let pods = system::pods_of(component);
        let ip: std::net::IpAddr = text(&pods[0]["status"]["podIP"]).parse().unwrap();
        let metrics = eventually("the pod has its certificate", || scraper.try_scrape(ip, &reader));
        assert!(metrics.contains(&format!(r#"component="{component}""#)), "{metrics}");
        for (token, status) in [("", "401"), ("junk", "401"), (stranger.trim(), "403")] {
            let error = scraper.try_scrape(ip, token).unwrap_err().root_cause().to_string();
            assert!(error.contains(status) && !error.contains("ebb_"), "{component}: {error}");
        }
        let address = std::net::SocketAddr::new(ip, 9090).to_string();
        let plain = HttpClient::new(address.clone(), address);
        assert_eq!(["/alive", "/metrics"].map(|path| plain.status(path).as_u16()), [200, 404], "{component}");
    }
}

#[e2e(needs = [Install])]
fn kubernetes_own_roles_cover_services() {
    let test = Test::start();
    for role in ["admin", "view"] {
        test.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}")).run();
    }
    eventually("an admin may apply", || test.kubectl("apply --as=admin").manifest(App::named("app")).try_run());
    let listed = eventually("a viewer may list", || test.kubectl("get all --as=view").try_run());
    assert!(listed.contains("service.serving.knative.dev/app"));
    assert!(test.kubectl("delete ksvc app --as=view").refusal().contains("forbidden"));
    assert!(test.kubectl("delete kingress app --as=admin").refusal().contains("forbidden"));
}

#[e2e(needs = [Install])]
fn eventing_can_resolve_and_bind_services() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    for (shape, action) in [("addressable", "get rt app"), ("podspecable", "auth can-i patch ksvc/app")] {
        let selector = format!("--selector=duck.knative.dev/{shape}=true --output=name");
        assert!(kubectl(&format!("get crds {selector}")).run().contains("/services.serving.knative.dev"));
        let role = kubectl(&format!("get clusterroles {selector}")).run();
        let role = role.trim().rsplit('/').next().expect("a role");
        test.kubectl(&format!("create rolebinding {shape} --clusterrole={role} --user={shape}")).run();
        eventually(&format!("{role} may {action}"), || test.kubectl(&format!("{action} --as={shape}")).try_run());
        assert!(test.kubectl(&format!("delete ksvc app --as={shape}")).refusal().contains("forbidden"));
    }
}

fn demand_limits(test: &Test) {
    test.kubectl("create quota limits --hard=limits.cpu=100,limits.memory=100Gi,requests.memory=100Gi").run();
    test.object("quota", "limits").until("is counted", |it| it["status"]["used"].is_object());
}

#[e2e(needs = [Install, Quotas])]
fn quota_that_demands_limits_admits_ebbs_pods() {
    let test = Test::start();
    demand_limits(&test);
    let objects = crate::packages::objects(&system::render("--ingress kourier").run());
    for name in ["ebb-controller", "ebb-proxy", "ebb-operator", "kourier-gateway"] {
        let mut spec = objects[&format!("Deployment {name}")]["spec"]["template"]["spec"].clone();
        spec["serviceAccountName"].take();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        test.kubectl("create --dry-run=server").manifest(pod).run();
    }
}

#[e2e(needs = [Kubelet, Quotas])]
fn helper_gets_the_limits_that_a_quota_demands_and_no_range_gives() {
    let test = Test::start();
    let app =
        |name| App::named(name).pods(1).container("resources", json!({"limits": {"cpu": "100m", "memory": "64Mi"}}));
    let limits = |name| test.until_service_pods(name, 1)[0]["spec"]["containers"][1]["resources"]["limits"].take();
    test.deploy(&app("earlier"));
    assert_eq!(limits("earlier"), json!(null));
    demand_limits(&test);
    test.kubectl("delete pods --selector=serving.knative.dev/service=earlier").run();
    assert_eq!(limits("earlier"), json!({"cpu": "500m", "memory": "128Mi"}));

    let spec = json!({"limits": [{"type": "Container", "max": {"memory": "100Mi"}}]});
    test.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": spec}));
    test.deploy(&app("later"));
    assert_eq!(limits("later"), json!({"cpu": "500m", "memory": "100Mi"}));
}
