//! Security settings that `ebb up` cannot honour.

use serde_json::{Value, json};

use crate::harness::{Home, assert_has, guest};

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "knative-serving", "name": name}, "data": data})
}

#[test]
fn a_setting_with_no_effect_here_is_refused_unless_it_is_off() {
    let home = Home::new();
    let _up = home.up(&[]);
    for key in ["system-internal-tls", "internal-encryption", "cluster-local-domain-tls"] {
        let file = home.save(config_map("config-network", json!({key: "Enabled"})));
        assert_has(&home.error_output(&["apply", "-f", file]), &format!("data[{key}]: this security setting"));
        home.apply(config_map("config-network", json!({key: "Disabled"})));
    }
    let with_profile = |profile: Value| {
        let mut app = guest("app");
        app["spec"]["template"]["spec"]["containers"][0]["securityContext"] = json!({"seccompProfile": profile});
        app
    };
    let file = home.save(with_profile(json!({"type": "Localhost", "localhostProfile": "ours.json"})));
    assert_has(&home.error_output(&["apply", "-f", file]), "seccompProfile.type: this security setting");
    home.apply(with_profile(json!({"type": "RuntimeDefault"})));
    home.output(&["doctor"]);
}
