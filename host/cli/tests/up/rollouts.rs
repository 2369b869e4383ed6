//! Rollout strategies with Wasm Services, whose revisions share a runner.

use serde_json::{Value, json};

use crate::harness::{Home, Up, assert_has, eventually, guest};

/// A revision with the variable `BROKEN` fails each request for this path.
const PATH: &str = "/crash-if/BROKEN";

fn release(strategy: &str, parameter: (&str, &str), variable: &str) -> Value {
    let mut app = guest("app");
    app["metadata"]["annotations"] =
        json!({"ebb.dev/rollout": strategy, format!("rollout.ebb.dev/{}", parameter.0): parameter.1});
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": variable, "value": "yes"}]);
    app
}

fn until_rolled_back(home: &Home, up: &Up) {
    eventually("it is rolled back", || {
        (0..10).for_each(|_| drop(up.http.post("app", PATH)));
        home.output(&["status", "app"]).contains("was rolled back").then_some(())
    });
    eventually("the old revision answers", || (0..50).all(|_| up.http.post("app", PATH).0 == 200).then_some(()));
}

#[test]
fn watched_revision_is_rolled_back_after_a_crash_of_ebb_and_stays_so() {
    let (home, canary) = (Home::new(), |variable| release("canary", ("step-time", "1s"), variable));
    let up = home.up(&[]);
    home.apply(canary("FIRST"));
    home.apply(canary("BROKEN"));
    assert_has(&home.output(&["status", "app"]), "too few requests have come");
    assert_eq!(up.http.post("app", "/env/BROKEN"), (200, "yes".into()));

    drop(up);
    let up = home.up(&[]);
    until_rolled_back(&home, &up);
    drop(up);
    let up = home.up(&[]);
    assert_has(&home.error_output(&["apply", "-f", home.save(canary("BROKEN"))]), "was rolled back to \"app-00001\"");
    assert_eq!(up.http.post("app", "/env/FIRST"), (200, "yes".into()));

    let mut anyway = canary("BROKEN");
    anyway["metadata"]["annotations"].take();
    home.apply(anyway);
    assert_eq!(up.http.post("app", "/env/BROKEN"), (200, "yes".into()));
}

#[test]
fn replace_finishes_or_brings_the_old_revision_back() {
    let (home, replace) = (Home::new(), |time, variable| release("replace", ("settle-time", time), variable));
    let up = home.up(&[]);
    home.apply(replace("1s", "FIRST"));
    home.apply(replace("1s", "SECOND"));
    assert_eq!(up.http.post("app", "/env/SECOND"), (200, "yes".into()));
    home.output(&["apply", "--no-wait", "-f", home.save(replace("1h", "BROKEN"))]);
    until_rolled_back(&home, &up);
    assert_eq!(up.http.post("app", "/env/SECOND"), (200, "yes".into()));

    let refusal = |app| home.error_output(&["apply", "-f", home.save(app)]);
    assert_has(&refusal(replace("soon", "THIRD")), "[rollout.ebb.dev/settle-time]: must be a duration");
    assert_has(&refusal(release("blue", ("a", "b"), "THIRD")), "(canary, replace), not \"blue\"");
}
