//! What only `ebb up` does with containers. The cluster tests cover the rest.

use std::{env, fs, process::Command};

use serde_json::{Value, json};

use crate::harness::{Home, assert_has, eventually, service};

pub fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test with `make test-standalone`"))
}

/// Runs `podman` or `docker`.
pub fn engine(words: &[&str]) -> String {
    let program = variable("ENGINE");
    let flag = if program == "podman" { "--url" } else { "--host" };
    let output = Command::new(program).args([flag, &variable("DOCKER_HOST")]).args(words).output().expect("a client");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Gives the test app a name that no registry has.
pub fn local_app(name: &str) -> Value {
    let image = format!("{name}:dev");
    engine(&["tag", engine(&["pull", "--quiet", &variable("EBB_TEST_APP")]).trim(), &image]);
    service(name, json!({"containers": [{"image": image}]}))
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_local_image_runs_and_no_container_outlives_ebb() {
    let home = Home::with_engine(variable("DOCKER_HOST"));
    let containers = || engine(&["ps", "--all", "--quiet", "--filter", "name=_default_survivor-"]);
    let up = home.up(&[]);
    let mut app = local_app("survivor");
    // A call to a relay that is gone is never answered. The window keeps the pod, which must follow the new one.
    app["spec"]["template"]["spec"]["timeoutSeconds"] = 15.into();
    app["spec"]["template"]["metadata"] = json!({"annotations": {"autoscaling.knative.dev/window": "1h"}});
    home.apply(app);
    assert_eq!(up.http.post("survivor", "/").0, 200);
    let leftover = containers();
    assert_eq!(leftover.lines().count(), 1);

    drop(up);
    let up = home.up(&[]);
    // Removing the leftovers and starting a pod may take longer than a request may wait.
    eventually("a new pod answers", || (up.http.post("survivor", "/").0 == 200).then_some(()));
    assert_eq!(up.http.post("survivor", "/fetch/survivor.default/").0, 200);
    assert!(!containers().contains(&leftover));

    let name = engine(&["ps", "--format", "{{.Names}}", "--filter", "name=_default_survivor-"]);
    let relay = format!("{}_relay", name.split('_').next().unwrap());
    engine(&["kill", &relay]);
    engine(&["rm", "--force", &relay]);
    let call = || up.http.try_post("survivor", "/fetch/survivor.default/", "").ok();
    eventually("a new relay passes calls", || call().filter(|(status, _)| *status == 200));
    up.interrupt();
    assert!(up.wait().success());
    assert_eq!(containers(), "");
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn an_image_that_loses_its_name_stays_until_its_revision_is_deleted() {
    let home = Home::with_engine(variable("DOCKER_HOST"));
    let up = home.up(&[]);
    // A commit makes an image that no other test uses.
    let source = engine(&["create", &variable("EBB_TEST_APP")]);
    engine(&["commit", "--change", "ENV BUILD=first", source.trim(), "rebuilt:dev"]);
    engine(&["rm", source.trim()]);
    let id = engine(&["image", "inspect", "--format", "{{.Id}}", "rebuilt:dev"]);
    home.apply(service("rebuilt", json!({"containers": [{"image": "rebuilt:dev"}]})));
    up.interrupt();
    assert!(up.wait().success());

    // With the containerd image store, a build that takes over the name has the same effect.
    engine(&["rmi", "--no-prune", "rebuilt:dev"]);
    let up = home.up(&[]);
    assert_has(&up.http.post("rebuilt", "/").1, r#""BUILD":"first""#);
    home.output(&["delete", "rebuilt"]);
    let images = || engine(&["images", "--all", "--quiet", "--no-trunc"]);
    eventually("the image is gone", || (!images().contains(id.trim())).then_some(()));
    up.interrupt();
    assert!(up.wait().success());
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn the_engine_of_dockers_current_context_is_used() {
    let home = Home::with_engine(String::new());
    let hash = ring::digest::digest(&ring::digest::SHA256, b"mine");
    let hash = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
    let (folder, host) = (home.path(&format!(".docker/contexts/meta/{hash}")), variable("DOCKER_HOST"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("meta.json"), json!({"Endpoints": {"docker": {"Host": host}}}).to_string()).unwrap();
    fs::write(home.path(".docker/config.json"), json!({"currentContext": "mine"}).to_string()).unwrap();
    let up = home.up(&[]);
    home.apply(local_app("chosen"));
    assert_eq!(up.http.post("chosen", "/").0, 200);
    up.interrupt();
    assert!(up.wait().success());
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_volume_follows_its_config_map() {
    let home = Home::with_engine(variable("DOCKER_HOST"));
    let up = home.up(&[]);
    let map =
        |text: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"a": text}});
    let mut app = local_app("reader");
    let pod = &mut app["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "m", "configMap": {"name": "m"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "m", "mountPath": "/m"}]);
    home.apply(format!("{app}\n---\n{}", map("first")));
    assert_has(&up.http.post("reader", "/read/m/a").1, "first");
    home.apply(map("second"));
    eventually("the file has changed", || up.http.post("reader", "/read/m/a").1.contains("second").then_some(()));
    up.interrupt();
    assert!(up.wait().success());
}

#[test]
#[ignore = "needs a container engine; `make test-standalone` runs it"]
fn a_sidecar_gets_its_sub_path_before_a_container_that_could_replace_it_starts() {
    let home = Home::with_engine(variable("DOCKER_HOST"));
    let up = home.up(&[]);
    let app = |name: &str, mounts: [Value; 2]| {
        let mut app = local_app(name);
        let pod = &mut app["spec"]["template"]["spec"];
        let image = pod["containers"][0]["image"].take();
        pod["volumes"] = json!([{"name": "shared", "emptyDir": {}}]);
        pod["containers"] = json!([
            {"image": image, "ports": [{"containerPort": 8080}], "volumeMounts": mounts[0]},
            {"image": image, "env": [{"name": "PORT", "value": "9000"}], "volumeMounts": mounts[1]},
        ]);
        app
    };
    let whole = json!({"name": "shared", "mountPath": "/whole"});
    let part = json!({"name": "shared", "mountPath": "/part", "subPath": "part"});
    home.apply(app("ordered", [json!([whole]), json!([part])]));
    assert_has(&up.http.post("ordered", "/").1, r#""PORT":"8080""#);
    eventually("the sidecar answers", || (up.http.post("ordered", "/fetch/127.0.0.1:9000/").0 == 200).then_some(()));

    let file = home.save(app("mutual", [json!([whole, part]), json!([whole, part])]));
    assert_has(&home.error_output(&["apply", "-f", file]), "may write to a directory above it");
    up.interrupt();
    assert!(up.wait().success());
}
