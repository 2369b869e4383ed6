//! Gateways while ebb's own pods come and go, and settings that hold for every class.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    harness::{App, Test, eventually, system, text},
    ingress::app_of,
};

#[e2e(needs = [Exclusive, Gateways, Install])]
fn kourier_loses_no_request_while_ebb_restarts() {
    let test = Test::start();
    let client = test.deploy(&app_of("kourier").pods(1)).through("KOURIER");
    client.under_load(|| {
        system::restart("controller");
        system::restart("proxy");
    });
    test.object("ksvc", "app").kubectl("delete").run();
    client.until_status(StatusCode::NOT_FOUND);
}

#[e2e(needs = [Exclusive, Gateways, Install])]
fn a_change_of_settings_is_probed() {
    let test = Test::start();
    let client = test.deploy(&app_of("kourier").pods(1)).through("KOURIER");
    let version = || {
        let probe = client.request("/").header("k-network-hash", "override");
        client.try_report(probe).unwrap()["headers"]["k-network-hash"].take()
    };
    let proof = |kingress: &Value| kingress["status"]["annotations"]["ebb.dev/proved"].clone();
    let kingress = test.object("kingress", "app");
    let (old_version, old_proof) = (version(), proof(&kingress.get()));
    let _setting = system::configure("config-kourier", "disable-envoy-server-header", "true");
    kingress.until("is proved anew", |it| proof(it).is_string() && proof(it) != old_proof);
    assert_ne!(version(), old_version);
}

#[e2e(needs = [Exclusive, Install])]
fn forwarded_headers_are_trusted_from_a_configured_hop() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    let own = client.get("/")["headers"]["x-forwarded-for"].take();
    let _trust = system::configure("config-network", "trusted-proxies", text(&own));
    eventually("the client shows", || {
        let request =
            client.request("/").header("x-forwarded-for", "6.6.6.6, 192.0.2.7").header("x-forwarded-proto", "https");
        let headers = &client.try_report(request)?["headers"];
        anyhow::ensure!(
            headers["x-forwarded-for"] == "192.0.2.7" && headers["x-forwarded-proto"] == "https",
            "{headers}"
        );
        Ok(())
    });
}

#[e2e(needs = [Exclusive, Gateways, Install])]
fn a_default_domain_comes_from_the_load_balancer() {
    let test = Test::start();
    let _domain = system::configure("config-domain", "example.com", json!(null));
    let _suffix = system::configure("config-network", "wildcard-dns", "sslip.io");
    test.deploy(&app_of("kourier"));
    let set_addresses = |addresses| {
        let status = json!({"status": {"loadBalancer": {"ingress": addresses}}});
        system::namespace().object("service", "kourier").patch(status).argument("--subresource=status").run();
    };
    let _addresses = system::Undo::by(move || set_addresses(json!(null)));
    set_addresses(json!([{"ip": "192.0.2.1"}]));
    let url = format!("http://app.{}.192.0.2.1.sslip.io", test.name);
    test.object("ksvc", "app").until_status("url", &*url);
    crate::harness::HttpClient::at(&url).through("KOURIER").until_status(StatusCode::OK);
}
