//! The files of `deploy/monitoring` against a live ebb, and the logs of its pods.

mod alerts;

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Prometheus, Scraper, Test, environment, eventually, items, system, text};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring");

fn file(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).expect(name)
}

/// Those of the panels and of the variables, for one namespace.
fn dashboard_queries(namespace: &str) -> Vec<String> {
    let filled = file("dashboard.json").replace("$namespace", namespace).replace("$service", ".*");
    let dashboard: Value = serde_json::from_str(&filled.replace("$__rate_interval", "5m")).expect("JSON");
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let variables = items(&dashboard["templating"]["list"]).iter().filter_map(|variable| {
        let (series, label) = text(&variable["query"]).strip_prefix("label_values(")?.rsplit_once(", ")?;
        // Only the series that have the label are left.
        Some(format!("{series} unless on ({label} vector(1)"))
    });
    targets.map(|target| text(&target["expr"]).to_owned()).chain(variables).collect()
}

/// The shipped job, at a faster pace and with the files of this scraper.
fn scrape_job(scraper: &Scraper) -> String {
    let job = file("scrape.yaml").replace("cluster.local", &environment::variable("CLUSTER_DOMAIN"));
    let job = job.replace("/var/run/secrets/kubernetes.io/serviceaccount/token", &scraper.file("token"));
    let job = job.replace("/etc/prometheus/ebb/ca.crt", &scraper.file("ca.crt"));
    job.replace("scrape_interval: 15s", "scrape_interval: 1s")
        + "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
}

#[e2e(needs = [Exclusive, Install])]
fn every_panel_has_data() {
    let (test, address) = (Test::start(), Prometheus::free_address());
    let scraper = Scraper::new(&test);
    let configuration = format!("{}rule_files: ['{FOLDER}/alerts.yaml']", scrape_job(&scraper));
    let prometheus = Prometheus::start(address, &configuration);
    let until_found = |query: &str| {
        eventually(&format!("{query} has a result"), || prometheus.try_query(query)?.pop().context("none"))
    };

    let stuck = App::named("stuck").container("resources", json!({"requests": {"cpu": "10000"}}));
    test.apply(
        stuck.scaling("class", "faulty.autoscaling.ebb.dev").annotation("autoscaling.ebb.dev/misbehave", "trap"),
    );
    let app = App::named("app").scaling("initial-scale", "0").scaling("max-scale", "1");
    let client = test.deploy(&app.spec("containerConcurrency", 1));
    let own = format!(r#"namespace="{}", service="app", configuration="app", revision="app-00001""#, test.name);
    until_found(&format!("ebb_cold_start_duration_seconds_count{{{own}}} == 0"));

    let mut queries = dashboard_queries(&test.name);
    assert!(queries.len() > 10, "{queries:?}");
    queries.push(format!(r#"ebb_cold_start_phase_seconds_total{{{own}, phase="start"}} > 0"#));
    eventually("every query has a result", || {
        client.get_at_once(3, "/?sleep=300");
        assert_eq!(client.status("/hang-up"), StatusCode::BAD_GATEWAY);
        queries.retain(|query| prometheus.try_query(query).expect(query).is_empty());
        ensure!(queries.is_empty(), "{queries:#?}");
        Ok(())
    });

    test.kubectl("delete ksvc app").run();
    until_found(&format!(r#"absent({{__name__=~"ebb_.*", {own}}})"#));
}

#[e2e(needs = [Exclusive, Install])]
fn logs_are_json_and_follow_the_maps_without_a_restart() {
    let test = Test::start();
    let lines = |component: &str| -> Vec<Value> {
        let log = system::namespace().kubectl(&format!("logs deployment/ebb-{component} --tail=200")).run();
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    };
    let _level = system::configure("config-logging", "loglevel.activator", "debug");
    let _requests = system::configure("config-observability", "logging.enable-request-log", "true");
    let client = HttpClient::at(&format!("{}.example.com", test.name));
    eventually("the proxy logs the request, and why it was refused", || {
        assert_eq!(client.status("/"), StatusCode::NOT_FOUND);
        let lines = lines("proxy");
        let is_refusal = |line: &Value| line["severity"] == "DEBUG" && line["message"].to_string().contains("no Route");
        ensure!(lines.iter().any(is_refusal), "{lines:#?}");
        ensure!(lines.iter().any(|line| line["host"] == *client.host && line["httpRequest"]["status"] == 404));
        Ok(())
    });
    let all = [lines("proxy"), lines("controller")].concat();
    let commits = BTreeSet::from_iter(all.iter().map(|line| text(&line["commit"])));
    assert!(commits.len() == 1 && !commits.contains(""), "{commits:?}");
    assert!(all.iter().any(|line| text(&line["pod"]).starts_with("ebb-controller-")), "{all:#?}");
}
