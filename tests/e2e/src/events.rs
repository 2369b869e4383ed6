//! The Events of becoming ready and of failing.

use anyhow::Context;
use ebb_e2e_macros::e2e;
use serde_json::Value;

use crate::harness::{App, Test, environment, eventually, items, text};

#[track_caller]
fn until_event(test: &Test, kind: &str, name: &str, reason: &str) -> Value {
    eventually(&format!("the {kind} {name} has the Event {reason}"), || {
        let events = test.kubectl("get events").json();
        let is_wanted = |event: &&Value| {
            [&event["involvedObject"]["kind"], &event["involvedObject"]["name"], &event["reason"]]
                == [kind, name, reason]
        };
        items(&events["items"]).iter().find(is_wanted).cloned().with_context(|| events.to_string())
    })
}

#[e2e]
fn readiness_and_failure_are_told_once() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0");
    test.deploy(&app);
    let ready = || {
        [("Service", "app"), ("Route", "app"), ("Revision", "app-00001")]
            .map(|(kind, name)| until_event(&test, kind, name, "Ready"))
    };
    let first = ready();
    assert!(first.iter().all(|event| event["type"] == "Normal"), "{first:#?}");

    let image = format!("{}/ebb-test-app:absent", environment::variable("CLUSTER_REGISTRY"));
    test.apply(app.container("image", image.as_str()));
    for (kind, name, reason) in [("Revision", "app-00002", "ContainerMissing"), ("Service", "app", "RevisionFailed")] {
        let event = until_event(&test, kind, name, reason);
        assert!(event["type"] == "Warning" && text(&event["message"]).contains(&image), "{event:#}");
    }
    assert_eq!(ready()[2], first[2], "the first Revision has been reconciled since, and has not changed");
}
