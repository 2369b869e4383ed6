//! Causes the fault of each bundled alert, and sees a real Prometheus fire it.

use std::{collections::BTreeSet, fs, thread};

use anyhow::{Context, ensure};
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use super::{file, scrape_job};
use crate::harness::{App, Prometheus, Scraper, Test, eventually, items, kubectl, system, text};

/// The shipped rules, with seconds in place of their minutes.
fn shortened_rules() -> String {
    let shorten = |line: &str| match line.split_once(" for: ") {
        Some((indent, _)) if indent.trim().is_empty() => format!("{indent} for: 2s\n"),
        _ => line.replace("[5m]", "[20s]") + "\n",
    };
    file("alerts.yaml").lines().map(shorten).collect()
}

struct Alerts {
    prometheus: Prometheus,
    /// Each as it was when it was first seen firing.
    fired: Vec<Value>,
    tested: BTreeSet<String>,
}

fn has(alert: &Value, labels: &Value) -> bool {
    labels.as_object().expect("labels").iter().all(|(name, value)| alert["labels"][name] == *value)
}

impl Alerts {
    fn firing(&mut self) -> anyhow::Result<Vec<Value>> {
        let mut firing = items(&self.prometheus.try_get("alerts")?["alerts"]).to_vec();
        firing.retain(|alert| alert["state"] == "firing");
        for alert in &firing {
            if !self.fired.iter().any(|known| known["labels"] == alert["labels"]) {
                self.fired.push(alert.clone());
            }
        }
        Ok(firing)
    }

    /// Waits until an alert with these labels has fired. `meanwhile` keeps its fault going.
    #[track_caller]
    fn until_fired(&mut self, labels: Value, summary: &str, meanwhile: impl Fn()) {
        let alert = eventually(&format!("{labels} has fired"), || {
            meanwhile();
            let firing = self.firing()?;
            self.fired.iter().find(|alert| has(alert, &labels)).cloned().with_context(|| format!("{firing:#?}"))
        });
        assert!(text(&alert["annotations"]["summary"]).contains(summary), "{alert:#}");
        let words = alert["annotations"].to_string();
        assert!(!words.contains("error expanding template") && !words.contains("<no value>"), "{alert:#}");
        self.tested.insert(text(&labels["alertname"]).into());
    }

    #[track_caller]
    fn until_silent(&mut self, labels: Value) {
        eventually(&format!("{labels} does not fire"), || {
            let firing = self.firing()?;
            ensure!(!firing.iter().any(|alert| has(alert, &labels)), "{firing:#?}");
            Ok(())
        });
        self.fired.retain(|alert| !has(alert, &labels));
    }
}

/// These keys are valid only together.
fn export_traces_to(url: &str) -> system::Undo {
    let map = system::namespace().object("configmap", "config-observability");
    let data = |[url, protocol, rate]: [Option<&str>; 3]| json!({"data": {"tracing-endpoint": url, "tracing-protocol": protocol, "tracing-sampling-rate": rate}});
    map.patch(data([url, "http/protobuf", "1"].map(Some))).run();
    system::Undo::by(move || drop(map.patch(data([None; 3])).run()))
}

/// Applies an object that is in no namespace.
fn install(manifest: Value) -> system::Undo {
    kubectl("apply").manifest(&manifest).run();
    system::Undo::by(move || drop(kubectl("delete --ignore-not-found").manifest(&manifest).run()))
}

/// Another party's webhook is down, so that no Configuration can be created in the namespace.
fn break_configurations(test: &Test) -> system::Undo {
    let hook = json!({
        "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": test.name, "name": "gone"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.name}},
        "objectSelector": {"matchLabels": {"blocked": "yes"}},
        "rules": [{"apiGroups": ["serving.knative.dev"], "apiVersions": ["v1"], "resources": ["configurations"], "operations": ["CREATE"]}],
    });
    let undo = install(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": test.name}, "webhooks": [hook],
    }));
    let trial = App::named("trial").label("blocked", "yes").to_string().replace(r#""Service""#, r#""Configuration""#);
    eventually("the webhook is in force", || {
        let answer = test.kubectl("create --dry-run=server").manifest(&trial).try_run();
        ensure!(answer.is_err_and(|error| format!("{error:#}").contains("down.example.com")));
        Ok(())
    });
    undo
}

fn stop(component: &'static str) -> system::Undo {
    let scale = move |replicas: usize| {
        system::namespace().kubectl(&format!("scale deployment ebb-{component} --replicas={replicas}")).run();
    };
    let before = system::replicas_of(component);
    scale(0);
    system::Undo::by(move || {
        scale(before);
        system::until_settled(component);
        system::until_admitting();
    })
}

#[e2e(needs = [Exclusive, Install])]
fn each_alert_fires_on_its_fault() {
    let (test, address, rules) = (Test::start(), Prometheus::free_address(), tempfile::NamedTempFile::new().unwrap());
    let app = App::named("app").pods(1).spec("containerConcurrency", 1);
    let (client, namespace) = (test.deploy(&app), test.name.as_str());
    fs::write(&rules, shortened_rules()).unwrap();
    let scraper = Scraper::new(&test);
    let configuration = format!("{}rule_files: ['{}']", scrape_job(&scraper), rules.path().display());
    let prometheus = Prometheus::start(address, &configuration);
    let mut alerts = Alerts { prometheus, fired: Vec::new(), tested: BTreeSet::new() };
    let of_revision =
        |alert: &str, revision: &str| json!({"alertname": alert, "namespace": namespace, "revision": revision});

    eventually("a healthy Service has been watched for longer than an alert waits", || {
        client.get("/");
        let query = format!(r#"count_over_time(ebb_requests_total{{namespace="{namespace}"}}[1m]) > 4"#);
        alerts.prometheus.try_query(&query)?.pop().context("not yet")
    });
    let alarms = alerts.prometheus.try_query(&format!(r#"last_over_time(ALERTS{{namespace="{namespace}"}}[1m])"#));
    assert!(alarms.as_ref().is_ok_and(Vec::is_empty), "{alarms:?}");
    let [no_leader, no_proxy] = ["EbbNoLeader", "EbbNoProxy"].map(|name| json!({"alertname": name}));
    alerts.until_silent(no_leader.clone());
    alerts.until_silent(no_proxy.clone());

    {
        // Prometheus takes no traces, so they are lost.
        let _traces = export_traces_to(&format!("http://{address}"));
        let spec = json!({"source": {"configMap": {"name": "absent", "key": "plugin.wasm"}}});
        let _plugin = install(
            json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": namespace}, "spec": spec}),
        );
        test.apply(app.clone().env("CRASH", "no database"));
        let stuck = App::named("stuck").container("resources", json!({"requests": {"cpu": "10000"}}));
        test.apply(
            stuck.scaling("class", "faulty.autoscaling.ebb.dev").annotation("autoscaling.ebb.dev/misbehave", "trap"),
        );
        let _webhook = break_configurations(&test);
        let blocked =
            [1, 2, 3].map(|number| App::named(&format!("blocked-{number}")).label("blocked", "yes").to_string());
        test.apply(blocked.join("\n"));

        let fail = || assert_eq!(client.status("/hang-up"), StatusCode::BAD_GATEWAY);
        let deploy = json!({"alertname": "EbbDeployFailed", "kind": "Service", "namespace": namespace, "name": "app"});
        for (labels, summary) in [
            (of_revision("EbbRequestsFailing", "app-00001"), "% of the requests to"),
            (json!({"alertname": "EbbTelemetryDropped", "signal": "traces"}), "all of its traces"),
            (json!({"alertname": "EbbReconcilesFailing", "kind": "Service"}), "% of the reconciles"),
            (json!({"alertname": "EbbPluginNotReady", "plugin": namespace}), namespace),
            (json!({"alertname": "EbbPluginFailing", "plugin": "faulty", "cause": "trap"}), "faulty fail (trap)"),
            (of_revision("EbbPodsMissing", "stuck-00001"), "/stuck-00001 has fewer ready pods"),
            (deploy.clone(), "/app has failed to deploy"),
        ] {
            alerts.until_fired(labels, summary, fail);
        }
        assert_eq!(client.revision(), "app-00001");
        let is_repeat = |alert: &&Value| has(alert, &json!({"namespace": namespace, "kind": "Configuration"}));
        assert_eq!(alerts.fired.iter().find(is_repeat), None);
        test.kubectl("delete ksvc stuck blocked-1 blocked-2 blocked-3").run();

        let echo = client.open_echo();
        thread::scope(|scope| {
            scope.spawn(|| client.get("/"));
            alerts.until_fired(of_revision("EbbRequestsQueued", "app-00001"), "keep waiting", || ());
            echo.finish();
        });
        test.deploy(&app);
        alerts.until_silent(deploy);
    }

    let _proxy = stop("proxy");
    alerts.until_fired(no_proxy, "No ebb proxy", || ());
    assert!(!alerts.fired.iter().any(|alert| has(alert, &no_leader)), "{:#?}", alerts.fired);
    let _controller = stop("controller");
    alerts.until_fired(no_leader, "No ebb controller", || ());

    let groups = alerts.prometheus.try_get("rules").unwrap();
    let rules = Vec::from_iter(items(&groups["groups"]).iter().flat_map(|group| items(&group["rules"])));
    assert!(rules.iter().all(|rule| rule["health"] == "ok"), "{rules:#?}");
    assert_eq!(alerts.tested, BTreeSet::from_iter(rules.iter().map(|rule| text(&rule["name"]).to_owned())));
}
