//! The controller writes Events about readiness.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::Value;

use crate::harness::{App, Test, eventually, items};

#[e2e]
fn ready_service_has_an_event() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    eventually("the Service has the Event Ready", || {
        let events = test.kubectl("get events").json();
        let is_wanted = |event: &Value| event["involvedObject"]["kind"] == "Service" && event["reason"] == "Ready";
        ensure!(items(&events["items"]).iter().any(is_wanted), "{events}");
        Ok(())
    });
}
