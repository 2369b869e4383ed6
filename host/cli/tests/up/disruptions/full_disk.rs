//! `ebb up` with its data directory on a small file system that runs full.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch},
};
use serde_json::json;

use crate::harness::{HELLO, Home, assert_has, eventually};

/// Unmounted when dropped.
struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(home: &Home) -> Self {
        fs::create_dir_all(home.data_dir()).expect("a folder");
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=32m", "tmpfs"]).arg(home.data_dir());
        assert!(mount.status().expect("mount").success());
        Self(home.data_dir())
    }

    /// May be called again, to take what has been freed since.
    fn fill(&self) {
        let mut filler = fs::File::options().append(true).create(true).open(self.0.join("filler")).expect("a file");
        std::io::copy(&mut std::io::Read::take(std::io::repeat(1), 33 << 20), &mut filler).expect_err("a full disk");
    }

    fn make_room(&self) {
        fs::remove_file(self.0.join("filler")).expect("a filler");
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(&self.0).status();
    }
}

async fn maps(home: &Home) -> Api<ConfigMap> {
    Api::default_namespaced(home.client().await)
}

/// The size of each ConfigMap's entry.
async fn sizes(home: &Home) -> BTreeMap<String, usize> {
    let all = maps(home).await.list(&Default::default()).await.expect("a list");
    all.iter().map(|map| (map.name_any(), map.data.iter().flatten().map(|(_, text)| text.len()).sum())).collect()
}

#[tokio::test]
#[ignore = "needs root; `make test-standalone` runs it"]
async fn every_answer_holds_after_a_restart() {
    let home = Home::new();
    let disk = SmallDisk::mount(&home);
    let mut up = home.up(&["-f", HELLO]);
    up.until_line("hello: ready");
    let (mut expected, mut refusals) = (BTreeMap::new(), 0);
    for round in 0..3 {
        let api = maps(&home).await;
        for step in 0..40_usize {
            // Small writes may still fit into pages that the store has used before.
            if step == 5 {
                disk.fill();
            }
            let (name, size) =
                (format!("map-{}", (step * 7 + round) % 12), [300, 200_000, 9000, 40_000][step % 4] + step);
            let data = BTreeMap::from([("a".to_owned(), "x".repeat(size))]);
            let (answer, after) = if !expected.contains_key(&name) {
                let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
                let map = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
                (api.create(&Default::default(), &map).await.map(drop), Some(size))
            } else if step % 5 == 0 {
                (api.delete(&name, &Default::default()).await.map(drop), None)
            } else {
                (
                    api.patch(&name, &Default::default(), &Patch::Merge(json!({"data": data}))).await.map(drop),
                    Some(size),
                )
            };
            match (answer, after) {
                (Ok(()), Some(size)) => drop(expected.insert(name, size)),
                (Ok(()), None) => drop(expected.remove(&name)),
                (Err(error), _) => {
                    assert_has(&error.to_string(), "nothing was changed");
                    assert_has(&error.to_string(), "No space left on device");
                    refusals += 1;
                }
            }
        }
        assert_eq!((sizes(&home).await, up.http.post("hello", "/").0), (expected.clone(), 200));
        drop(up);
        disk.make_room();
        up = home.up(&[]);
        assert_eq!(sizes(&home).await, expected, "round {round}");
    }
    assert!(refusals > 3, "{refusals}");
}

#[test]
#[ignore = "needs root; `make test-standalone` runs it"]
fn after_a_start_on_a_full_disk_services_run_and_the_commands_say_what_is_wrong() {
    let home = Home::new();
    let disk = SmallDisk::mount(&home);
    let up = home.up(&["-f", HELLO]);
    up.until_line("hello: ready");
    assert_has(&home.output(&["doctor"]), "ok       storage");
    drop(up);

    disk.fill();
    let up = home.up(&["-f", HELLO]);
    assert_eq!(up.http.post("hello", "/").0, 200);
    let url = format!("hello: ready at http://hello.default.localhost:{}", up.http.0);
    eventually("the status is this run's", || home.output(&["status"]).contains(&url).then_some(()));
    assert_has(&String::from_utf8_lossy(&home.run(&["status"]).stderr), "No space left on device");
    let doctor = home.run(&["doctor"]);
    assert_eq!(doctor.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&doctor.stdout), "fault    storage  `ebb up` may refuse changes");
    drop(up);

    fs::remove_file(home.data_dir().join("kubeconfig")).unwrap();
    disk.fill();
    let _up = home.up(&[]);
    for command in ["status", "doctor"] {
        assert_has(&home.error_output(&[command]), "`ebb up` is running with the data directory");
    }
    disk.make_room();
    eventually("all is well with no restart", || home.run(&["doctor"]).status.success().then_some(()));
    assert_has(&home.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}"), "created");
}
