//! `ebb plugin`, as an author uses it in a folder of their own.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use serde_json::{Value, json};

use crate::harness::{HELLO, Home, assert_has, eventually, guest};

/// Runs a program in the plugin's folder, with this user's tools, and with caches that outlast the test.
fn run_in_plugin(home: &Home, name: &str, program: &str, words: &str) -> Output {
    let mut command = Command::new(if program == "ebb" { env!("CARGO_BIN_EXE_ebb") } else { program });
    let caches = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("CARGO_TARGET_DIR", caches.join("scaffolds")).env("XDG_CACHE_HOME", caches).env_remove("RUSTFLAGS");
    command.args(words.split(' ')).current_dir(home.path(name)).output().expect("the program starts")
}

#[track_caller]
fn succeeds(output: Output) -> String {
    let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{out}{error}");
    out + &error
}

/// With the scaffold `trial` in use.
fn check_strategy_that_breaks(home: &Home) {
    let mut app = guest("app");
    app["metadata"]["annotations"] = json!({"ebb.dev/rollout": "trial", "rollout.ebb.dev/time": "1h"});
    home.apply(&app);
    app["spec"]["template"]["spec"]["timeoutSeconds"] = 99.into();
    home.output(&["apply", "--no-wait", "-f", home.save(&app)]);
    let until_status_has = |part| eventually(part, || home.output(&["status", "app"]).contains(part).then_some(()));
    until_status_has("has 10% of the traffic. trial: on trial");

    let source = home.path("trial/src/lib.rs");
    let broken = fs::read_to_string(&source)
        .expect("the source")
        .replace("let is_worse", "assert!(old.percent > 100);let is_worse");
    fs::write(&source, broken).expect("room for the source");
    succeeds(run_in_plugin(home, "trial", "ebb", "plugin build"));
    until_status_has("stays at 10% of the traffic, since the strategy trial fails");
    home.output(&["delete", "app"]);
}

/// One after another, since they share a target directory and a library's name.
#[test]
fn every_scaffold_passes_its_test_builds_runs_and_loads() {
    let home = Home::new();
    let up = home.up(&[]);
    for (kind, name, result) in [
        ("ingress", "edge", "EdgeRoute"),
        ("build", "builder", "compiling"),
        ("rollout", "trial", "14 requests have failed"),
        ("autoscaler", "headroom", "4 pods: a peak"),
    ] {
        home.output(&["plugin", "new", kind, name]);
        assert_has(&succeeds(run_in_plugin(&home, name, env!("CARGO"), "test")), "1 passed");
        let built = succeeds(run_in_plugin(&home, name, "ebb", "plugin build"));
        assert_has(&succeeds(run_in_plugin(&home, name, "ebb", &format!("plugin run {name}.wasm input.yaml"))), result);
        assert_has(&home.output(&["apply", "-f", &format!("{name}/plugin.yaml")]), &format!("{name}: ready"));
        let listed = home.output(&["plugin", "list"]);
        let row = Vec::from_iter(listed.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace());
        assert_eq!(row[1], kind);
        assert_has(&built, row[3]);
    }
    assert_has(&home.error_output(&["plugin", "new", "autoscaler", "headroom"]), "cannot create the folder headroom");
    let simulated =
        succeeds(run_in_plugin(&home, "headroom", "ebb", "plugin simulate headroom.wasm kpa --pattern bursts"));
    assert_has(&simulated, "headroom");

    let simulated = run_in_plugin(&home, "trial", "ebb", "plugin simulate-rollout trial.wasm --new-errors 10%");
    assert_has(&succeeds(simulated), "Result: rolled back");
    check_strategy_that_breaks(&home);

    let hello = fs::read_to_string(HELLO).unwrap();
    home.apply(hello.replacen("metadata:\n", "metadata:\n  annotations: {autoscaling.ebb.dev/class: headroom}\n", 1));
    let until_pods = |count: u32| {
        eventually("the policy has its way", || {
            assert_eq!(up.http.post("hello", "/").0, 200);
            let status: Value = serde_json::from_str(&home.output(&["status", "-o", "json"])).unwrap();
            (status["services"][0]["revisions"][0]["pods"] == count).then_some(())
        })
    };
    until_pods(2);
    let source = home.path("headroom/src/lib.rs");
    fs::write(&source, fs::read_to_string(&source).unwrap().replace("unwrap_or(1)", "unwrap_or(2)")).unwrap();
    succeeds(run_in_plugin(&home, "headroom", "ebb", "plugin build"));
    until_pods(3);
}

#[test]
fn the_python_scaffold_passes_its_tests() {
    let home = Home::new();
    home.output(&["plugin", "new", "autoscaler", "snake", "--lang", "python"]);
    assert_has(&home.error_output(&["plugin", "build", "snake"]), "pip install componentize-py");
    assert_has(&succeeds(run_in_plugin(&home, "snake", "python3", "-m unittest")), "Ran 2 tests");
}

#[test]
fn the_latency_template_passes_its_tests_in_python() {
    let home = Home::new();
    home.output(&["plugin", "new", "autoscaler", "steady", "--lang", "python", "--template", "latency"]);
    assert_has(&fs::read_to_string(home.path("steady/input.yaml")).unwrap(), "p95");
    assert_has(&succeeds(run_in_plugin(&home, "steady", "python3", "-m unittest")), "Ran 2 tests");
}

/// `make test-languages` builds these.
#[test]
fn a_build_names_the_tool_that_it_lacks() {
    let home = Home::new();
    for (language, advice) in [("typescript", "install Node.js"), ("go", "install Go")] {
        home.output(&["plugin", "new", "autoscaler", language, "--lang", language]);
        let mut build = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let output = build.args(["plugin", "build"]).current_dir(home.path(language)).env("PATH", "").output().unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), advice);
    }
    assert_has(&home.error_output(&["plugin", "new", "ingress", "edge", "--lang", "go"]), "only an autoscaler");
    assert_has(&home.error_output(&["plugin", "new", "build", "b", "--template", "latency"]), "only an autoscaler");
}
