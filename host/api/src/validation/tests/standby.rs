use super::*;
use crate::standby::{DURATION, MODE};

/// The faults and then the warnings, for a template with these annotations and this pod, under the operator's `settings`.
fn outcome(annotations: Value, pod: Value, settings: Value) -> String {
    let config = Config::default().with_map("config-autoscaler", &serde_json::from_value(settings).unwrap()).unwrap();
    let (faults, mut spec) = (Faults::default(), with_container(json!({})));
    spec["template"]["metadata"] = json!({"annotations": annotations});
    spec["template"]["spec"].as_object_mut().unwrap().extend(pod.as_object().unwrap().clone());
    Validator { config: &config, check_policy: &|_, _, _| {}, faults: &faults }.service(&service(spec, &config), None);
    let warnings = faults.take_warnings().into_iter().map(|warning| format!("warning {warning}"));
    faults.to_string() + &String::from_iter(warnings)
}

#[test]
fn standby_that_cannot_work_is_refused_unless_it_is_the_operators_default() {
    let container = |fields: Value| json!({"containers": [fields], "volumes": [{"name": "a", "emptyDir": {}}]});
    let mount = |path| container(json!({"image": "app", "volumeMounts": [{"name": "a", "mountPath": path}]}));
    for (annotations, pod, cause) in [
        (json!({}), json!({"runtimeClassName": "wasm"}), "a Wasm component"),
        (json!({}), json!({"hostPID": true}), "with hostPID or hostNetwork"),
        (
            json!({}),
            json!({"containers": [{"image": "app", "ports": [{"containerPort": 8012}]}]}),
            "the pod helper needs",
        ),
        (json!({}), json!({"volumes": [{"name": "ebb-launcher", "emptyDir": {}}]}), "ebb needs the name"),
        (json!({}), mount("/.ebb/a"), "ebb needs /.ebb"),
        (json!({"internal.serving.kserve.io/logger": "true"}), json!({}), "KServe's agent"),
        (json!({"autoscaling.knative.dev/minScale": "1"}), json!({}), "with autoscaling.knative.dev/minScale"),
        (json!({"autoscaling.knative.dev/class": "hpa.autoscaling.knative.dev"}), json!({}), "a HorizontalPod"),
    ] {
        let by_default = outcome(annotations.clone(), pod.clone(), json!({"standby": "paused"}));
        assert!(!by_default.contains(MODE), "{by_default}");
        let mut annotations = annotations;
        annotations[MODE] = json!("stopped");
        let asked = outcome(annotations, pod, json!({}));
        assert!(asked.contains(&format!("[{MODE}]: cannot work, because {cause}")), "{asked}");
    }
    assert_eq!(
        outcome(json!({MODE: "paused", "autoscaling.knative.dev/min-scale": "0"}), mount("/.ebbs"), json!({})),
        ""
    );
}

#[test]
fn standbys_values_are_checked_and_those_with_no_effect_get_a_warning() {
    for (annotations, settings, expected) in [
        (json!({MODE: "true"}), json!({}), "paused, stopped or none"),
        (json!({MODE: "paused", DURATION: "60"}), json!({}), "such as 90s or 10m"),
        (json!({DURATION: "1h"}), json!({}), "has no effect: add ebb.dev/standby"),
        (json!({MODE: "paused", DURATION: "2h"}), json!({"max-standby-for": "10m"}), "7200s is cut to 600s"),
        (json!({MODE: "paused"}), json!({"enable-scale-to-zero": "false"}), "has no effect: enable-scale-to-zero"),
    ] {
        let found = outcome(annotations, json!({}), settings);
        assert!(found.contains(expected), "{found}");
    }
    assert_eq!(
        outcome(json!({DURATION: "10m"}), json!({}), json!({"standby": "stopped", "max-standby-for": "10m"})),
        ""
    );
}

#[test]
fn operators_default_applies_only_to_a_revision_that_can_reach_zero() {
    for (annotations, key, value, applies) in [
        (json!({}), "standby-for", "1m", true),
        (json!({"autoscaling.knative.dev/min-scale": "0"}), "min-scale", "1", true),
        (json!({MODE: "paused"}), "max-standby-for", "0s", true),
        (json!({}), "max-standby-for", "0s", false),
        (json!({}), "min-scale", "1", false),
        (json!({}), "enable-scale-to-zero", "false", false),
        (json!({"autoscaling.knative.dev/class": "hpa.autoscaling.knative.dev"}), "min-scale", "0", false),
    ] {
        let settings = [("standby".into(), "paused".into()), (key.into(), value.into())].into();
        let config = Config::default().with_map("config-autoscaler", &settings).unwrap().autoscaler;
        assert_eq!(config.standby_mode(&serde_json::from_value(annotations).unwrap()).is_some(), applies, "{key}");
    }
}
