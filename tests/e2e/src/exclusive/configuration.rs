//! Edits to the config maps take effect on running Services.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test, system};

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
    let client = test.deploy(&App::named("app"));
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
    assert_eq!(client.revision(), "app-00001");
}
