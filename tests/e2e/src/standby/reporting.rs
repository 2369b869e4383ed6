//! Where a user sees standby.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::json;

use super::service::{Mode, Service, soon_idle};
use crate::harness::{Scraper, Test, condition, ebb, eventually, system, text};

fn deploy(test: &Test) -> Service<'_> {
    Service::deploy(test, Mode::Paused, soon_idle("app").annotation("ebb.dev/standby", "paused"))
}

#[e2e]
fn revision_and_ebb_status_show_standby_until_a_wake() {
    let test = Test::start();
    let service = deploy(&test);
    let status = || ebb(&format!("status app --namespace {}", test.name));
    service.until_asleep();
    let revision = service.revision().until_condition("Active", "False");
    let (shown, standby) = (&revision["status"], &revision["status"]["standby"]);
    assert_eq!(
        json!([shown["standbyMode"], shown["desiredReplicas"], shown["actualReplicas"]]),
        json!(["paused", 0, 0])
    );
    assert!(text(&standby["since"]) < text(&standby["until"]), "{standby}");
    assert_eq!(
        json!([condition(&revision, "Active")["reason"], condition(&revision, "Ready")["status"]]),
        json!(["Standby", "True"])
    );
    let (words, object) = (status().run(), status().json());
    assert!(words.contains("paused"), "{words}");
    assert_eq!(object["services"][0]["revisions"][0]["standby"]["mode"], "paused", "{object:#}");

    let echo = service.client.open_echo();
    let revision = service.revision().until_condition("Active", "True");
    assert_eq!(json!([revision["status"]["standby"], revision["status"]["actualReplicas"]]), json!([null, 1]));
    assert!(status().json()["services"][0]["revisions"][0]["standby"].is_null());
    echo.finish();
}

#[e2e(needs = [Install])]
fn metrics_show_the_pod_in_standby_and_its_wake() {
    let test = Test::start();
    let (scraper, mut service) = (Scraper::new(&test), deploy(&test));
    let until_shown = |component: &str, metric: &str| {
        let pods = system::pods_of(component);
        let (name, label) = (format!("{metric}{{"), format!(r#"namespace="{}""#, test.name));
        eventually(&format!("{metric} is above 0"), || {
            let scrape =
                |pod: &serde_json::Value| scraper.try_scrape(text(&pod["status"]["podIP"]).parse()?, &scraper.token());
            let metrics = pods.iter().map(scrape).collect::<anyhow::Result<String>>()?;
            let own = Vec::from_iter(metrics.lines().filter(|line| line.contains(&label) && line.starts_with(&name)));
            ensure!(own.iter().any(|line| !line.ends_with(" 0")), "{own:#?}");
            Ok(())
        });
    };
    service.until_asleep();
    until_shown("controller", "ebb_pods_standby");
    service.wake();
    until_shown("proxy", "ebb_wake_seconds_count");
}
