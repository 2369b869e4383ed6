//! Edits to the config maps take effect on running Services.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    harness::{App, Site, Test, condition, eventually, system, text},
    visibility::{check_private, local_url},
};

/// Waits until the Service `app` has moved from one host to another.
#[track_caller]
fn until_moved(test: &Test, from: &Site, to: &Site) {
    test.object("ksvc", "app").until_status("url", to.url());
    to.until_status(StatusCode::OK);
    from.until_status(StatusCode::NOT_FOUND);
}

#[e2e(needs = [Exclusive, Install])]
fn domain_selector_moves_only_the_services_it_matches() {
    let test = Test::start();
    let site = test.deploy(&App::named("app").label("team", "blue"));
    let other = test.deploy(&App::named("other").label("team", "red"));
    let _domain = system::configure("config-domain", "blue.example.org", "selector:\n  team: blue\n");
    until_moved(&test, &site, &Site::at(&format!("app.{}.blue.example.org", test.name)));
    assert_eq!(test.object("ksvc", "other").get()["status"]["url"], other.url());
    assert_eq!(other.revision(), "other-00001");
}

#[e2e(needs = [Exclusive, Install])]
fn templates_rename_hosts() {
    let test = Test::start();
    let site = test.deploy(&App::named("app").traffic(json!([{"latestRevision": true, "percent": 100, "tag": "now"}])));
    let _domain = system::configure("config-network", "domain-template", "{{.Name}}-{{.Namespace}}.{{.Domain}}");
    let _tag = system::configure("config-network", "tag-template", "{{.Name}}-at-{{.Tag}}");
    until_moved(&test, &site, &Site::at(&format!("app-{}.example.com", test.name)));
    Site::at(&format!("app-at-now-{}.example.com", test.name)).until_status(StatusCode::OK);
}

#[e2e(needs = [Exclusive, Install])]
fn service_with_no_domain_is_private_and_says_why() {
    let test = Test::start();
    let no_domain = system::configure("config-domain", "example.com", Value::Null);
    test.apply(App::named("app"));
    let service = test.object("ksvc", "app");
    service.until_status("url", local_url(&test));
    service.until_ready();
    let private = service.until_condition("Public", "False");
    assert_eq!(condition(&private, "Public")["reason"], "NoDomain");
    assert!(text(&condition(&private, "Public")["message"]).contains("config-domain"), "{private:#}");
    check_private(&test);

    drop(no_domain);
    Site::at(&format!("app.{}.example.com", test.name)).until_status(StatusCode::OK);
    service.until("no longer asks for a domain", |service| condition(service, "Public")["status"] != "False");
}

#[e2e(needs = [Exclusive, Install])]
fn autoscaler_setting_reaches_an_idle_revision() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let autoscaler = test.object("podautoscaler", "app-00001");
    autoscaler.until_status("desiredScale", 0);
    let _minimum = system::configure("config-autoscaler", "min-scale", "1");
    autoscaler.until_status("actualScale", 1);
}

#[e2e(needs = [Exclusive, Install])]
fn last_good_values_outlive_a_deleted_map_a_restart_and_the_install() {
    let test = Test::start();
    let site = test.deploy(&App::named("app"));
    let map = system::namespace().object("configmap", "config-domain");
    let data = map.get()["data"].clone();
    let _undo = system::Undo::by(move || {
        system::reinstall();
        system::namespace().object("configmap", "config-domain").patch(json!({"data": data})).run();
    });
    map.kubectl("delete").run();
    let warning = system::namespace().object("event", "ebb-settings.config-domain");
    warning.until("warns", |event| event["reason"] == "ConfigMapDeleted" && event["type"] == "Warning");

    system::reinstall();
    system::restart("controller");
    let later = test.deploy(&App::named("later").scaling("initial-scale", "0"));
    assert_eq!(later.host, format!("later.{}.example.com", test.name));
    assert_eq!(site.revision(), "app-00001");
}

#[e2e(needs = [Exclusive, Install])]
fn last_good_values_outlive_an_invalid_map() {
    let test = Test::start();
    let site = test.deploy(&App::named("app"));
    let _good = system::configure("config-network", "domain-template", "{{.Name}}.{{.Namespace}}.good.{{.Domain}}");
    until_moved(&test, &site, &Site::at(&format!("app.{}.good.example.com", test.name)));

    let _unchecked = system::suspend_admission("knative-serving");
    let map = system::namespace().object("configmap", "config-network");
    eventually("the invalid map is stored", || map.patch(json!({"data": {"domain-template": "{{.Name"}})).try_run());
    let later = test.deploy(&App::named("later"));
    assert_eq!(later.host, format!("later.{}.good.example.com", test.name));
    assert_eq!(later.revision(), "later-00001");
}
