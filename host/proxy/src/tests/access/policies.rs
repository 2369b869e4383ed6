//! NetworkPolicies.

use super::*;

const REFUSED: &str =
    "403 the pod shop/other (10.0.0.2, service account cart) is not admitted by the NetworkPolicy own";

#[tokio::test(start_paused = true)]
async fn policy_holds_on_cluster_local_hosts_and_a_refusal_is_no_load() {
    let cluster = Cluster::start([own_namespace_policy()]).await;
    let (mut connection, start) = (cluster.connect(Internal, OTHER), Instant::now());
    assert!(cluster.ask_on(&mut connection, LOCAL_HOST).await.starts_with("403"));
    assert_eq!(start.elapsed(), Duration::ZERO, "a known pod does not wait");
    cluster.assert_no_load();
    let reported = cluster.proxy.refusals.take().remove(0);
    assert_eq!([&reported.revision, &reported.caller, &reported.message], ["app-1", "shop/cart", &REFUSED[4..]]);

    let rows = [
        (Internal, OTHER, LOCAL_HOST, REFUSED),
        (Internal, OWN, LOCAL_HOST, QUEUED),
        (Public, OTHER, LOCAL_HOST, "404"),
        (Public, OUTSIDER, PUBLIC_HOST, QUEUED),
        (Internal, OTHER, PUBLIC_HOST, QUEUED),
        (Internal, OTHER, MAPPED_HOST, QUEUED),
    ];
    cluster.check(&rows).await;
}

#[tokio::test(start_paused = true)]
async fn change_holds_for_the_next_request_of_an_open_connection() {
    let cluster = Cluster::start([]).await;
    let mut connection = cluster.connect(Internal, OTHER);
    // The app is never reached, so each request that is let in ends with a timeout.
    let mut is_let_in = async || match &*cluster.ask_on(&mut connection, LOCAL_HOST).await {
        QUEUED => connection.read(&mut [0; 4096]).await.unwrap() > 0,
        answer => !answer.starts_with("403"),
    };
    let mut brief = revision("app-1", "back");
    (brief["metadata"]["uid"], brief["spec"]["timeoutSeconds"]) = ("brief".into(), 1.into());
    cluster.api.remove("Revision", "app-1");
    cluster.put(brief).await;
    assert!(is_let_in().await);

    let from = json!([{"namespaceSelector": {"matchLabels": {"env": "live"}}, "podSelector": {"matchLabels": {"role": "web"}}}]);
    cluster
        .put(policy("web", json!({"podSelector": {"matchLabels": {"tier": "back"}}, "ingress": [{"from": from}]})))
        .await;
    assert!(!is_let_in().await);
    for (kind, name, labels, expected) in [
        ("Pod", "other", json!({"role": "web"}), false),
        ("Namespace", "shop", json!({"env": "live"}), true),
        ("Pod", "other", json!({"role": null}), false),
        ("Revision", "app-1", json!({"tier": "front"}), true),
        ("Revision", "app-1", json!({"tier": "back"}), false),
    ] {
        cluster.patch(kind, name, json!({"metadata": {"labels": labels}})).await;
        assert_eq!(is_let_in().await, expected, "{kind} {labels}");
    }
    for (setting, expected) in [("Disabled", true), ("Enabled", false)] {
        cluster.put(network_config(json!({"enforce-network-policies": setting}))).await;
        assert_eq!(is_let_in().await, expected, "{setting}");
    }
    cluster.api.remove("NetworkPolicy", "web");
    settle().await;
    assert!(is_let_in().await);
}

#[tokio::test(start_paused = true)]
async fn request_from_an_unknown_address_waits_briefly_for_its_pod() {
    let cluster = Cluster::start([own_namespace_policy()]).await;
    for (key, address, expected) in [("team/new", "10.0.0.3", QUEUED), ("shop/new", "10.0.0.4", "403")] {
        let answer = cluster.ask_before(pod(key, address, json!({})), Internal, address, LOCAL_HOST).await;
        assert!(answer.starts_with(expected), "{answer}");
    }
    let start = Instant::now();
    cluster.check(&[(Internal, "10.0.0.5", LOCAL_HOST, "403 the address 10.0.0.5 (no pod has it)")]).await;
    assert_eq!(start.elapsed().as_secs(), UNKNOWN_ADDRESS_WAIT.as_secs());
}

#[tokio::test(start_paused = true)]
async fn address_identifies_only_the_running_pod_that_has_it_alone() {
    let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let cluster = Cluster::start([
        own_namespace_policy(),
        policy("nodes", json!({"podSelector": {}, "ingress": [{"from": [{"ipBlock": {"cidr": "192.168.0.2/32"}}]}]})),
        pod("team/dual", "10.0.1.1 fd00::1", json!({})),
        pod("team/ended", "10.0.1.2", json!({"status": {"phase": "Succeeded"}})),
        pod("team/agent", "192.168.0.1", json!({"spec": {"hostNetwork": true}})),
        pod("team/leaving", "10.0.1.3", deleting.clone()),
        pod("shop/leaving", "10.0.1.4", deleting),
    ])
    .await;
    let rows = [
        (Internal, "10.0.1.1", LOCAL_HOST, QUEUED),
        (Internal, "fd00::1", LOCAL_HOST, QUEUED),
        (Internal, "10.0.1.2", LOCAL_HOST, "403 no pod has it"),
        (Internal, "192.168.0.1", LOCAL_HOST, "403 a node's"),
        (Internal, "192.168.0.2", LOCAL_HOST, QUEUED),
        (Internal, "10.0.1.3", LOCAL_HOST, QUEUED),
    ];
    cluster.check(&rows).await;

    cluster.put(pod("shop/heir", "10.0.1.3", json!({}))).await;
    cluster.check(&[(Internal, "10.0.1.3", LOCAL_HOST, "403 shop/heir")]).await;
    let heir = pod("team/heir", "10.0.1.4", json!({}));
    assert_eq!(cluster.ask_before(heir, Internal, "10.0.1.4", LOCAL_HOST).await, QUEUED);
}

#[tokio::test(start_paused = true)]
async fn pod_has_no_way_round_to_a_private_service() {
    let labels = json!({"metadata": {"labels": {keys::COMPONENT: "proxy"}}});
    let cluster = Cluster::start([
        own_namespace_policy(),
        route(&[LOCAL_HOST], "app-1"),
        network_config(json!({"trusted-proxies": "10.0.0.0/8"})),
        pod("knative-serving/proxy", "10.0.2.1", labels),
    ])
    .await;
    let rows = [
        (Internal, OTHER, "app.team\nx-forwarded-for: 10.0.0.1\nforwarded: for=10.0.0.1", REFUSED),
        (Internal, OTHER, "app.team\nebb-revision: team/app-1", REFUSED),
        (Internal, "10.0.2.1", LOCAL_HOST, "403 has passed ebb's proxy before"),
        (Gateway, OTHER, LOCAL_HOST, "404"),
        (Gateway, OTHER, MAPPED_HOST, "403 only for gateways"),
        (Internal, OTHER, MAPPED_HOST, REFUSED),
        (Public, OTHER, MAPPED_HOST, REFUSED),
    ];
    cluster.check(&rows).await;
    cluster.assert_no_load();
    cluster.check(&[(Internal, OWN, MAPPED_HOST, QUEUED), (Public, OUTSIDER, MAPPED_HOST, QUEUED)]).await;
}

#[tokio::test(start_paused = true)]
async fn queued_request_moves_only_to_a_revision_that_admits_its_caller() {
    let closed = policy("closed", json!({"podSelector": {"matchLabels": {"tier": "secret"}}}));
    let cluster = Cluster::start([closed, revision("app-2", "secret"), revision("app-3", "back")]).await;
    let mut connection = cluster.connect(Internal, OTHER);
    assert_eq!(cluster.ask_on(&mut connection, LOCAL_HOST).await, QUEUED);
    for (next, expected) in [("app-2", [1, 0, 0]), ("app-3", [0, 0, 1])] {
        cluster.put(route(&[LOCAL_HOST], next)).await;
        sleep(Duration::from_secs(2)).await;
        assert_eq!(["app-1", "app-2", "app-3"].map(|revision| cluster.queued(revision)), expected);
    }
}
