//! From a template's annotation and its images' entry points to the pod.

use std::path::Path;

use ebb_api::{
    standby::{self, AVAILABLE, Entrypoint, Mode},
    variables::{Variables, expand},
};
use ebb_link::helper::ProbeKind;
use ebb_registry::Entrypoints;
use ebb_testing::FakeApi;
use jiff::Timestamp;

use super::*;
use crate::revision::standby::settle;

fn image(command: &[&str], args: &[&str]) -> Entrypoints {
    let [command, args] = [command, args].map(|words| words.iter().map(ToString::to_string).collect());
    [("app".into(), Ok(Entrypoint { command, args, stop_signal: Some("SIGQUIT".into()) }))].into()
}

async fn settled(mode: &str, container: Value, read: &Entrypoints) -> (RevisionStatus, Value) {
    let (mut revision, mut status) = (revision(container), RevisionStatus::default());
    revision.annotations_mut().insert(standby::MODE.into(), mode.into());
    settle(&FakeApi::new().cluster().await.0, &revision, read, &mut status, Timestamp::UNIX_EPOCH);
    let template = template_for(&revision, &status, false);
    (status, template)
}

/// As the app gets them, where the variable `A` is `1`.
fn words(list: &Value) -> Vec<String> {
    let variables = Variables::from([("A".into(), "1".into())]);
    list.as_array().unwrap().iter().map(|word| expand(word.as_str().unwrap(), &variables).unwrap()).collect()
}

#[test]
fn validation_reserves_what_the_pod_uses() {
    assert_eq!(standby::WAKE_PORT, ebb_link::standby::PORT);
    for path in [ebb_launcher::INSTALLED, ebb_launcher::SOCKET] {
        assert!(Path::new(path).starts_with(standby::LAUNCHER_DIRECTORY));
    }
}

#[tokio::test]
async fn launcher_runs_what_the_runtime_would_have_run() {
    for (container, expected) in [
        (json!({"name": "app"}), ["sh", "-c", "echo $$ $(A)"].as_slice()),
        (json!({"name": "app", "command": [], "args": ["$(A)"]}), &["sh", "-c", "1"]),
        (json!({"name": "app", "command": ["own", "$(A)"]}), &["own", "1"]),
    ] {
        let (status, template) = settled("stopped", container, &image(&["sh", "-c"], &["echo $$ $(A)"])).await;
        let [helper, app] = [0, 1].map(|index| &template["spec"]["containers"][index]);
        assert_eq!((status.standby_mode, helper["name"].as_str()), (Some(Mode::Stopped), Some("ebb-pod")));
        assert_eq!(words(&app["args"]), expected);
        let config: ebb_launcher::Config = serde_json::from_str(&words(&app["command"])[2]).unwrap();
        assert_eq!(config.stop_signal.as_deref(), Some("SIGQUIT"));
        assert_eq!(template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"], "app");
        assert_eq!(template["spec"]["shareProcessNamespace"], Value::Null);
    }
}

#[tokio::test]
async fn with_no_known_command_paused_attaches_and_stopped_says_why_not() {
    let unreadable = [("app".into(), Err("access is denied".into()))].into();
    let (status, template) = settled("paused", json!({"name": "app"}), &unreadable).await;
    let app = &template["spec"]["containers"][1];
    assert_eq!((status.standby_mode, &app["command"]), (Some(Mode::Paused), &Value::Null));
    assert_eq!(app["lifecycle"]["postStart"]["exec"]["command"][1], "attach");
    assert_eq!(template["spec"]["shareProcessNamespace"], true);

    for (mode, read, cause) in [
        ("stopped", unreadable, "from its image (access is denied); set the container's command"),
        ("paused", image(&["/init"], &[]), "/init in the container \"app\" must be the first process"),
    ] {
        let (status, template) = settled(mode, json!({"name": "app"}), &read).await;
        let condition = status.common.condition(AVAILABLE);
        assert!(condition.is_false() && condition.message.contains(cause), "{condition:?}");
        assert_eq!(
            (status.standby_mode, &template["spec"]),
            (None, &super::template(&revision(json!({"name": "app"})))["spec"])
        );
    }
}

#[tokio::test]
async fn kubelet_asks_the_helper_for_each_probe_of_the_app() {
    let container = json!({
        "name": "app", "command": ["app"], "env": [{"name": "B", "value": "2"}],
        "startupProbe": {"tcpSocket": {}, "periodSeconds": 10, "failureThreshold": 9},
        "readinessProbe": {"httpGet": {"scheme": "HTTPS"}},
        "livenessProbe": {"exec": {"command": ["check", "$(B) $(A) $$"]}, "timeoutSeconds": 3, "periodSeconds": 7},
    });
    let (_, template) = settled("paused", container, &Entrypoints::new()).await;
    let (app, standby) = (&template["spec"]["containers"][1], settings(&template).standby.unwrap());
    let paths = ["startupProbe", "readinessProbe", "livenessProbe"].map(|probe| &app[probe]["httpGet"]["path"]);
    assert_eq!(paths, ["/started", "/probes/0", "/probes/1"]);
    assert_eq!((&app["livenessProbe"]["exec"], &app["livenessProbe"]["periodSeconds"]), (&Value::Null, &json!(7)));
    let probes = Vec::from_iter(standby.probes.iter().map(|it| (it.kind, it.is_liveness, it.probe.timeout_seconds)));
    assert_eq!((probes, standby.start_seconds), (vec![(ProbeKind::Https, false, 1), (ProbeKind::Exec, true, 3)], 92));
    let config: ebb_launcher::Config = serde_json::from_str(&words(&app["command"])[2]).unwrap();
    assert_eq!(config.probes[&1], ["check", "2 $(A) $"]);
}
