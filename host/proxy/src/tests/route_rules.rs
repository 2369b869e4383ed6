//! Affinity, paths, rate limits and health checks.

use ebb_api::keys::{AFFINITY, HEALTH_PATH, RATE_LIMIT};
use kube::ResourceExt;

use super::*;
use crate::{hashing::score, hosts::Destination, route_rules::RouteRules, upload::OutgoingRequest};

impl Fixture {
    async fn annotated(spec: Value, key: &str, value: &str) -> Self {
        let (fixture, mut ingress) =
            (Self::new(spec).await, ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP"));
        ingress.annotations_mut().insert(key.into(), value.into());
        fixture.serve(&ingress);
        fixture
    }

    fn serve(&self, ingress: &Ingress) {
        let resolved = ResolvedIngress { ingress, backends: &self.proxy.backends.read(), certificates: &[] };
        self.proxy.hosts.write().set(&Key::of(ingress), Some(resolved));
    }

    /// The heads that the app and then the client get.
    async fn exchange(&self, request: &str) -> (String, String) {
        let (mut client, mut app) = (self.send(request).await, self.accept().await);
        let seen = app.head().await;
        app.write("HTTP/1.1 200 OK\r\nconnection: close\r\nset-cookie: own=1\r\ncontent-length: 0\r\n\r\n").await;
        (seen, client.head().await)
    }

    async fn refusal(&self, request: &str) -> String {
        self.send(request).await.head().await
    }
}

fn get(target: &str, headers: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nhost: app.test\r\n{headers}\r\n")
}

fn with_traffic(mut ingress: Ingress, name: &str, mut traffic: Value) -> Ingress {
    traffic["hosts"] = json!(ingress.spec.rules[0].hosts);
    ingress.metadata.name = Some(name.into());
    ingress.annotations_mut().insert(TRAFFIC.into(), json!([traffic]).to_string());
    ingress
}

#[tokio::test]
async fn client_gets_its_cookie_once_beside_the_apps_own() {
    let fixture = Fixture::annotated(json!({}), AFFINITY, "cookie").await;
    let (_, first) = fixture.exchange(GET).await;
    assert!(first.contains("set-cookie: own=1\r") && first.contains("; Path=/; HttpOnly; SameSite=Lax\r"), "{first}");
    let (seen, next) = fixture.exchange(&get("/", "cookie: a=é; ebb-affinity=1\r\nebb-affinity: 5\r\n")).await;
    assert!(!next.contains("ebb-affinity") && !seen.contains("ebb-affinity: "), "{seen}{next}");
}

#[tokio::test]
async fn owner_of_the_slots_keeps_a_forwarded_client_with_its_pod() {
    let limited = || Fixture::annotated(json!({"containerConcurrency": 9}), AFFINITY, "header:x-user");
    let (front, owner) = (limited().await, limited().await);
    front.backend.set_peers(vec![peer(owner.peer)], None);
    let pod = owner.app.local_addr().unwrap();
    owner.backend.set_instances((0..20).map(|id| (id.to_string(), pod)).collect());
    let mut open = Vec::new();
    for proxy in [&front, &owner, &front] {
        let (client, mut app) = (proxy.send(&get("/", "x-user: ann\r\n")).await, owner.accept().await);
        assert!(!app.head().await.contains("ebb-affinity"));
        open.push((client, app));
    }
    assert_eq!((0..20).filter(|id| owner.backend.is_busy(&id.to_string())).count(), 1);
}

#[test]
fn growing_share_moves_clients_only_towards_it() {
    let backends = ["old", "new"].map(|name| (Key::new("team", name), backend(name, json!({})))).into();
    let on_new = |percent: u8| {
        let splits = json!([{"revision": "old", "percent": 100 - percent}, {"revision": "new", "percent": percent}]);
        let mut ingress = with_traffic(
            ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP"),
            "app",
            json!({"splits": splits}),
        );
        ingress.annotations_mut().insert(AFFINITY.into(), "cookie:id".into());
        let mut hosts = HostTable::default();
        hosts.set(
            &Key::of(&ingress),
            Some(ResolvedIngress { ingress: &ingress, backends: &backends, certificates: &[] }),
        );
        let target = hosts.find("app.test", ListenerRole::Public).unwrap().main_target().unwrap();
        Vec::from_iter((0..2000).filter(|client| {
            let request = http::Request::get("/").header("cookie", format!("xid=0; id={client}")).body(()).unwrap();
            let chosen = hosts.choose(target, &request.into_parts().0, true).unwrap().destination;
            matches!(chosen, Destination::Revision(backend) if backend.key.namespace == "new")
        }))
    };
    let [few, half] = [5, 50].map(on_new);
    assert!((70..130).contains(&few.len()) && (920..1080).contains(&half.len()), "{} {}", few.len(), half.len());
    assert!(few.iter().all(|client| half.contains(client)));
}

/// `app.test` has `/api` for the fixture's app, with the prefix removed, and `/api/raw` with it kept.
async fn with_paths() -> Fixture {
    let fixture = Fixture::new(json!({})).await;
    let local = ingress("team", "2026", EBB_CLASS, "api.team", "ClusterLocal");
    fixture.serve(&with_traffic(local, "api", json!({"splits": [{"revision": "app", "percent": 100}]})));
    let paths =
        json!([{"prefix": "/api/raw", "service": "api"}, {"prefix": "/api", "service": "api", "stripPrefix": true}]);
    let public = ingress("team", "2026", EBB_CLASS, "app.test", "ExternalIP");
    fixture.serve(&with_traffic(public, "app", json!({"alias": "missing.team", "paths": paths})));
    fixture
}

#[tokio::test]
async fn prefix_matches_whole_segments_and_cannot_be_left() {
    let fixture = with_paths().await;
    for (target, seen, prefix) in [
        ("/api", "/", true),
        ("/api?a=/api", "/?a=/api", true),
        ("/api/api/a..b", "/api/a..b", true),
        ("http://app.test/api/x", "/x", true),
        ("/api/raw/x", "/api/raw/x", false),
    ] {
        let (head, _) = fixture.exchange(&get(target, "x-forwarded-prefix: /forged\r\n")).await;
        assert!(head.starts_with(&format!("GET {seen} ")) && !head.contains("forged"), "{target}: {head}");
        assert_eq!(head.contains("x-forwarded-prefix: /api\r"), prefix, "{target}");
    }
    assert!(fixture.refusal(&get("/apis", "")).await.starts_with("HTTP/1.1 503"));
    for target in ["/api/raw/../admin", "/api/raw/%2e%2E/admin", "/api/raw/..%2fadmin", "/api/raw/..;/admin", "/api/.."]
    {
        assert!(fixture.refusal(&get(target, "")).await.starts_with("HTTP/1.1 400"), "{target}");
    }
}

#[tokio::test]
async fn queued_request_finds_its_service_again_without_its_prefix() {
    let fixture = with_paths().await;
    let head = http::Request::get("/x").header("x-forwarded-prefix", "/api").body(()).unwrap().into_parts().0;
    let (request, earlier) = (OutgoingRequest::without_body(head), backend("team", json!({})));
    let successor = fixture.proxy.hosts.read().successor("app.test", &request, &earlier);
    assert!(successor.is_some_and(|found| Arc::ptr_eq(&found, &fixture.backend)));
}

#[tokio::test]
async fn proxies_share_one_rate_limit_and_a_refusal_wakes_nothing() {
    let limited = || Fixture::annotated(json!({}), RATE_LIMIT, "3/h");
    let (front, owner) = (limited().await, limited().await);
    let route = RouteRules::new(&front.backend.key, &[(RATE_LIMIT.into(), "3/h".into())].into()).unwrap().route;
    let mut names = [1, 2];
    names.sort_by_key(|name| score(route, *name));
    let lead_to =
        |address| *front.proxy.rate_limiter.proxies.write() = vec![(names[0], None), (names[1], Some(peer(address)))];
    lead_to(owner.peer);
    for proxy in [&front, &owner, &owner] {
        assert!(proxy.exchange(GET).await.1.starts_with("HTTP/1.1 200"));
    }
    for proxy in [&front, &owner] {
        proxy.backend.set_instances([].into());
        eventually("the last request has ended", || proxy.backend.take_load().is_none()).await;
        let refusal = proxy.refusal(GET).await;
        assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("retry-after: 1"), "{refusal}");
        assert_eq!(proxy.backend.take_load(), None);
    }
    lead_to(listen().await.1);
    assert!(front.refusal(GET).await.starts_with("HTTP/1.1 429"), "it remembers what a lost owner said");
}

#[tokio::test]
async fn proxy_counts_by_itself_while_the_owner_is_gone() {
    let fixture = Fixture::annotated(json!({}), RATE_LIMIT, "1/h").await;
    *fixture.proxy.rate_limiter.proxies.write() = vec![(1, Some(peer(listen().await.1)))];
    assert!(fixture.exchange(GET).await.1.starts_with("HTTP/1.1 200"));
    assert!(fixture.refusal(GET).await.starts_with("HTTP/1.1 429"));
}

#[tokio::test]
async fn health_check_is_never_load() {
    let (fixture, check) = (Fixture::annotated(json!({}), HEALTH_PATH, "/up").await, get("/up?from=monitor", ""));
    assert!(fixture.exchange(&check).await.0.starts_with("GET /up?from=monitor "));
    fixture.backend.set_instances([].into());
    assert!(fixture.send(&check).await.until("awake\n").await.starts_with("HTTP/1.1 200"));
    fixture.backend.set_status(true, false);
    assert!(fixture.refusal(&check).await.starts_with("HTTP/1.1 503"));
    assert_eq!((fixture.backend.take_load(), fixture.backend.counters.is_empty()), (None, true));

    let _others = [fixture.send(&get("/up/", "")).await, fixture.send(&check.replace("GET", "POST")).await];
    eventually("other requests are load", || fixture.backend.take_demand().queued == 2).await;
}

#[tokio::test]
async fn failures_are_counted_also_behind_a_good_status() {
    let fixture = Fixture::new(json!({})).await;
    fixture.backend.responses.set_on(true);
    for response in [
        "HTTP/1.1 500 Oops\r\nconnection: close\r\ncontent-length: 4\r\n\r\npart",
        &OK.replace("4\r\n\r\ndone", "9\r\n\r\npart"),
    ] {
        let (mut client, mut app) = (fixture.send(GET).await, fixture.accept().await);
        app.head().await;
        app.write(response).await;
        client.until("part").await;
    }
    let failed = std::cell::Cell::new(0);
    eventually("both count", || {
        failed.update(|sum| sum + fixture.backend.responses.take_failures());
        failed.get() == 2
    })
    .await;
    assert_eq!(fixture.backend.responses.take().unwrap().other_failures, 1);
}
