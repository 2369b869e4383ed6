//! `ebb.dev/allow-callers`, and the demand for a token.

use super::*;

async fn annotated(annotations: Value) -> Cluster {
    let cluster = Cluster::start([]).await;
    cluster.patch("Ingress", "app", json!({"metadata": {"annotations": annotations}})).await;
    cluster
}

#[tokio::test(start_paused = true)]
async fn allow_callers_holds_for_pods_on_every_host_and_beside_a_policy() {
    const REFUSED: &str = "403 is not admitted by ebb.dev/allow-callers";

    let cluster = annotated(json!({keys::ALLOW_CALLERS: "shop/cart"})).await;
    cluster.put(pod("shop/default", "10.0.0.3", json!({}))).await;
    for (listener, host) in [(Internal, LOCAL_HOST), (Internal, MAPPED_HOST), (Public, PUBLIC_HOST)] {
        cluster.check(&[(listener, OWN, host, REFUSED), (listener, "10.0.0.3", host, REFUSED)]).await;
    }
    cluster.check(&[(Internal, OUTSIDER, PUBLIC_HOST, REFUSED)]).await;
    cluster.assert_no_load();
    let rows = [
        (Internal, OTHER, LOCAL_HOST, QUEUED),
        (Internal, OTHER, MAPPED_HOST, QUEUED),
        (Public, OUTSIDER, PUBLIC_HOST, QUEUED),
    ];
    cluster.check(&rows).await;

    cluster.put(own_namespace_policy()).await;
    cluster
        .check(&[(Internal, OTHER, LOCAL_HOST, "403 NetworkPolicy own"), (Internal, OWN, LOCAL_HOST, REFUSED)])
        .await;
    cluster.put(network_config(json!({"enforce-network-policies": "Disabled"}))).await;
    cluster.check(&[(Internal, OTHER, LOCAL_HOST, QUEUED), (Internal, OWN, LOCAL_HOST, REFUSED)]).await;

    cluster.proxy.hosts.write().pods.knows_callers = false;
    cluster.check(&[(Internal, OTHER, LOCAL_HOST, "403 under `ebb up`")]).await;
}

#[tokio::test(start_paused = true)]
async fn request_without_a_good_token_gets_401_on_every_host() {
    let cluster = annotated(json!({keys::JWT_ISSUER: "https://issuer.invalid", keys::JWT_AUDIENCE: "app"})).await;
    let rows = [
        (Public, OUTSIDER, PUBLIC_HOST, "401 www-authenticate: Bearer\r"),
        (Public, OUTSIDER, MAPPED_HOST, "401 needs a token"),
        (Internal, OWN, "app.team\nauthorization: Basic YTpi", "401 needs a token"),
        (Internal, OWN, "app.team\nauthorization: bearer nonsense", "401 error=\"invalid_token\""),
        (Internal, OWN, "app.team\nauthorization: Bearer a\nauthorization: Bearer b", "401 two Authorization"),
    ];
    cluster.check(&rows).await;
    cluster.assert_no_load();
}

#[tokio::test(start_paused = true)]
async fn stored_mistake_lets_nobody_in() {
    let cluster = annotated(json!({keys::JWT_AUDIENCE: "app"})).await;
    cluster.check(&[(Public, OUTSIDER, PUBLIC_HOST, "403 must be set together")]).await;
    cluster.patch("Ingress", "app", json!({"metadata": {"annotations": {keys::JWT_AUDIENCE: null}}})).await;
    cluster.check(&[(Public, OUTSIDER, PUBLIC_HOST, QUEUED)]).await;
}

#[tokio::test]
async fn no_client_can_name_a_subject() {
    let request = "GET / HTTP/1.1\r\nhost: app.test\r\nEbb-Subject: forged\r\nebb_subject: forged\r\n\
                   ebb.subject: forged\r\nebb-subject-line: kept\r\n\r\n";
    let fixture = Fixture::new(json!({})).await;
    let mut open = Vec::new();
    for listener in [fixture.public, fixture.internal] {
        let (client, mut app) = (RawConnection::open(listener, request).await, fixture.accept().await);
        let seen = app.head().await;
        assert!(seen.contains("kept") && !seen.contains("forged"), "{seen}");
        open.push((client, app));
    }
}
