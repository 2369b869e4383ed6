//! What `ebb apply` reports is about what it has just applied.

use std::{collections::BTreeSet, fs, process::Stdio};

use serde_json::{Value, json};

use crate::harness::{Background, FAULTY, Home, Lines, assert_has, guest, service};

fn versioned(version: &str) -> Value {
    let mut app = guest("app");
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "VERSION", "value": version}]);
    app
}

/// Returns what it says on standard error, where no line may come twice.
#[track_caller]
fn apply(home: &Home, manifest: impl ToString) -> String {
    let output = home.run(&["apply", "-f", home.save(manifest)]);
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{stderr}");
    assert_eq!(BTreeSet::from_iter(stderr.lines()).len(), stderr.lines().count(), "{stderr}");
    stderr
}

#[test]
fn a_service_is_ready_with_its_traffic_or_with_a_warning() {
    let home = Home::new();
    let up = home.up(&[]);
    for version in ["1", "2", "3"] {
        assert!(!apply(&home, versioned(version)).contains("warning"));
        assert_eq!(up.http.post("app", "/env/VERSION").1, version);
    }
    let mut pinned = versioned("4");
    pinned["spec"]["traffic"] = json!([{"revisionName": "app-00003", "percent": 100}]);
    assert_has(&apply(&home, pinned), "warning: app: spec.traffic gives the newest Revision, app-00004, 0%");
}

#[test]
fn a_configuration_is_ready_once_its_routes_have_moved() {
    let home = Home::new();
    let up = home.up(&[]);
    let configuration = |version| {
        let mut app = versioned(version);
        app["kind"] = "Configuration".into();
        app
    };
    let route = json!({
        "apiVersion": "serving.knative.dev/v1", "kind": "Route",
        "metadata": {"name": "app", "annotations": {"serving.knative.dev/rollout-duration": "2s"}},
        "spec": {"traffic": [{"configurationName": "app", "percent": 100}]},
    });
    for (version, route) in [("1", route.to_string()), ("2", route.to_string()), ("3", String::new())] {
        apply(&home, format!("{route}\n---\n{}", configuration(version)));
        (0..20).for_each(|_| assert_eq!(up.http.post("app", "/env/VERSION").1, version));
    }
    home.output(&["apply", "--no-wait", "-f", home.save(configuration("4"))]);
    apply(&home, route);
    (0..20).for_each(|_| assert_eq!(up.http.post("app", "/env/VERSION").1, "4"));
}

#[test]
fn an_object_that_names_a_missing_one_fails_only_if_that_one_stays_missing() {
    let home = Home::new();
    let _up = home.up(&[]);
    let mapping = |name: &str| {
        json!({
            "apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping",
            "metadata": {"name": format!("{name}.localhost")},
            "spec": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": name}},
        })
    };
    let route = json!({
        "apiVersion": "serving.knative.dev/v1", "kind": "Route", "metadata": {"name": "pinned"},
        "spec": {"traffic": [{"revisionName": "app-00001", "percent": 100}]},
    });
    let start = |file: &str, manifest: Value, line: &str| {
        fs::write(home.path(file), manifest.to_string()).unwrap();
        let mut apply = Background::spawn(home.command(&["apply", "-f", file]).stderr(Stdio::piped()));
        let lines = Lines::of(apply.0.stderr.take().unwrap());
        lines.until(line);
        (apply, lines)
    };
    let (mut misspelt, lines) = start("typo.yaml", mapping("typo"), r#"waiting: There is no Service "typo""#);
    let early = [
        start("mapping.yaml", mapping("app"), r#"waiting: There is no Service "app""#),
        start("route.yaml", route, r#"waiting: The traffic names Revision "app-00001""#),
    ];
    home.apply(guest("app"));
    for (mut apply, _lines) in early {
        assert!(apply.0.wait().unwrap().success());
    }
    lines.until(r#"failed: There is no Service "typo""#);
    assert!(!misspelt.0.wait().unwrap().success());
}

#[test]
fn a_rebuild_is_not_answered_with_the_last_builds_failure() {
    let home = Home::new();
    let _up = home.up(&[]);
    let mut app = service("app", json!({"containers": [{"image": "localhost/app"}]}));
    let spec = json!({"timeout": "1s", "steps": [{"name": "compile", "image": "localhost/none"}]});
    app["spec"]["build"] = json!({"apiVersion": "build.knative.dev/v1alpha1", "kind": "Build", "spec": spec});
    for round in ["1", "2", "3"] {
        app["metadata"]["annotations"] = json!({"ebb.dev/rebuild": round});
        assert_has(&home.error_output(&["apply", "-f", home.save(&app)]), &format!("app-0000{round}\" failed"));
    }
}

#[test]
fn a_plugin_is_judged_by_what_its_file_holds_now() {
    let home = Home::new();
    let _up = home.up(&[]);
    let spec = json!({"source": {"file": "mine.wasm"}});
    let file = home
        .save(json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "mine"}, "spec": spec}));
    let apply = ["apply", "--timeout", "90s", "-f", file];
    assert_has(&home.error_output(&apply), "cannot read");
    for _ in 0..2 {
        fs::write(home.path("mine.wasm"), "text").unwrap();
        assert_has(&home.error_output(&apply), "no WebAssembly header");
        fs::copy(&*FAULTY, home.path("mine.wasm")).unwrap();
        assert_eq!(home.output(&apply), "Plugin mine unchanged\nmine: ready\n");
    }
}
