//! A pod whose helper is cut off, or claims another identity.

use ebb_e2e_macros::e2e;
use ebb_link::{
    Credentials, Error, Identity, InstanceState, MutualTls,
    helper::{FromHelper, ToHelper},
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::with_load_on_another_service;
use crate::harness::{
    App, Test, block_on, program,
    system::{self, Undo},
    text,
};

fn address(pod: &Value) -> &str {
    text(&pod["status"]["podIP"])
}

/// Drops what anyone but a proxy sends to the controllers' link port.
fn cut_off_helpers() -> Undo {
    let link = format!("--protocol tcp --dport {}", ebb_link::PORT);
    let proxies = system::pods_of("proxy");
    let rules = [
        format!("FORWARD {link} --jump DROP"),
        format!("FORWARD {link} --source {} --jump ACCEPT", Vec::from_iter(proxies.iter().map(address)).join(",")),
    ];
    let change =
        move |verb: &str| rules.iter().for_each(|rule| drop(program("iptables", &format!("{verb} {rule}")).run()));
    change("--insert");
    Undo::by(move || change("--delete"))
}

#[e2e(needs = [Exclusive, Replicas, Node])]
fn pod_whose_helper_is_cut_off_serves_and_drains() {
    let test = Test::start();
    let _rules = cut_off_helpers();
    let client = test.deploy(&App::named("app").pods(1));
    client.under_load(|| {
        let mut echo = client.open_echo();
        let pod = test.object("pod", &echo.pod);
        pod.kubectl("delete --wait=false").run();
        client.get("/");
        echo.exchange(b"still here");
        echo.finish();
        // Its grace period is far longer than the wait for this.
        pod.until_gone();
    });
    let counters = program("iptables", "--list FORWARD --verbose --numeric --exact").run();
    let rule = counters.lines().find(|line| line.contains("DROP") && line.contains("dpt:8090")).expect("the rule");
    assert_ne!(rule.split_whitespace().next(), Some("0"), "no packet was dropped");
}

#[e2e(needs = [Replicas, Node, Kubelet])]
fn tenant_cannot_link_as_a_proxy_or_another_pod() {
    let test = Test::start();
    test.deploy(&App::named("tenant").pods(1));
    with_load_on_another_service(&test, || {
        let [own, other] = ["tenant", "neighbour"].map(|name| {
            let pod = test.until_service_pods(name, 1).remove(0);
            test.object("pod", text(&pod["metadata"]["name"])).until_ready()
        });
        assert!(!own.to_string().contains("PRIVATE KEY"), "whoever may view the pod could speak for it");
        let secret = test.kubectl("get secrets --selector=serving.knative.dev/revision=tenant-00001").json();
        let secret: Secret = serde_json::from_value(secret["items"][0].clone()).expect("the helper's Secret");
        let entry = |name| String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok();
        let tls = MutualTls::new(&Credentials::from_entries(entry).expect("its entries")).expect("credentials");
        let controller = (address(&system::pods_of("controller")[0]).to_owned(), ebb_link::PORT);
        let claim = |pod: &Value, at: &Value, revision: &Value| Identity::Helper {
            namespace: test.name.clone(),
            pod: text(&pod["metadata"]["name"]).into(),
            address: address(at).parse().expect("an address"),
            revision_uid: text(&revision["metadata"]["labels"]["serving.knative.dev/revisionUID"]).into(),
        };
        let proxy = system::pods_of("proxy").remove(0);
        // If the controller accepts this, the pod loses its traffic and the answer is that it has drained.
        let can_stop = |identity: Identity| {
            let attempt = async {
                let mut link = tls.connect_link(controller.clone(), &identity).await?;
                let _ = link.sender.send(&FromHelper::State { state: InstanceState::Stopping }).await;
                let answer = link.receiver.receive::<ToHelper>().await;
                anyhow::ensure!(!matches!(answer, Err(Error::Malformed(_))), "{answer:?}");
                Ok(answer.is_ok())
            };
            block_on(attempt).expect("a link")
        };
        assert!(!can_stop(Identity::Proxy { pod: text(&proxy["metadata"]["name"]).into(), knows_runners: true }));
        for (pod, at, revision) in [(&other, &other, &other), (&other, &other, &own), (&own, &other, &own)] {
            assert!(!can_stop(claim(pod, at, revision)));
        }
        assert!(can_stop(claim(&own, &own, &own)));

        let ask_proxy = |port: u16| {
            let url = format!("http://{}:{port}/{}/neighbour-00001", address(&proxy), test.name);
            let pod = text(&own["metadata"]["name"]);
            test.kubectl(&format!("exec {pod} --container=user-container -- /ebb-test-app get {url}")).refusal()
        };
        assert!(ask_proxy(8081).contains("404"), "the pod reaches the proxy");
        assert!(ask_proxy(ebb_link::PEER_PORT).contains("hyper::Error"), "the listener for other proxies hangs up");
    });
}
