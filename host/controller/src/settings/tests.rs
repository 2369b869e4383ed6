use ebb_testing::FakeApi;
use serde_json::json;
use tokio::time::{Duration, sleep};

use super::*;
use crate::testing::{Object, object, plugins};

const NETWORK: &str = "config-network";

struct Controller {
    cluster: Arc<Cluster>,
    _tasks: Tasks,
}

impl Controller {
    async fn start(api: &FakeApi) -> Self {
        let (cluster, mut tasks) = api.cluster().await;
        let settings = Settings::new(&cluster, &plugins());
        settings.start(&mut tasks).await;
        tasks.spawn("the saving", async move { settings.save().await });
        Self { cluster, _tasks: tasks }
    }

    /// The `rollout-duration` in force, once Events have had the time to be written.
    async fn seconds(&self) -> u64 {
        sleep(Duration::from_secs(1)).await;
        self.cluster.config().network.rollout_duration(&Entries::new()).as_secs()
    }
}

fn empty_map() -> Object {
    object("v1", "ConfigMap", NETWORK).set("metadata.namespace", SYSTEM_NAMESPACE)
}

fn map(seconds: &str) -> Object {
    empty_map().set("data", json!({"rollout-duration": seconds}))
}

fn warning(api: &FakeApi) -> serde_json::Value {
    api.get("Event", "ebb-settings.config-network")["reason"].take()
}

#[tokio::test(start_paused = true)]
async fn last_good_values_outlast_an_edit_and_a_restart() {
    let reinstalled = || empty_map().label("app.kubernetes.io/name", "ebb").set("metadata.uid", "new");
    for (name, edit, seconds, reason) in [
        ("valid", Some(map("9")), 9, None),
        ("emptied", Some(empty_map()), 0, None),
        ("invalid", Some(map("soon")), 7, Some("ConfigMapInvalid")),
        ("deleted", None, 7, Some("ConfigMapDeleted")),
        ("deleted, and made again by the install", Some(reinstalled()), 7, Some("ConfigMapDeleted")),
    ] {
        let api = FakeApi::new();
        api.put(map("7"));
        let controller = Controller::start(&api).await;
        assert_eq!(controller.seconds().await, 7);
        match edit {
            Some(map) => drop(api.put(map)),
            None => api.remove("ConfigMap", NETWORK),
        }
        assert_eq!((controller.seconds().await, warning(&api).as_str()), (seconds, reason), "{name}");

        drop(controller);
        let controller = Controller::start(&api).await;
        assert_eq!(controller.seconds().await, seconds, "{name}, after a restart");
        api.put(map("11"));
        assert_eq!(controller.seconds().await, 11, "{name}, and then corrected");
    }
}

#[tokio::test(start_paused = true)]
async fn values_are_saved_again_after_a_refusal_or_a_deletion() {
    let api = FakeApi::new();
    api.put(map("7"));
    api.refuse("create Secret", 403, "exceeded quota");
    let controller = Controller::start(&api).await;
    assert_eq!(controller.seconds().await, 7);
    api.stop_refusing();
    sleep(Duration::from_secs(5)).await;

    api.remove("Secret", SAVED_SECRET);
    controller.seconds().await;
    assert!(api.get("Secret", SAVED_SECRET)["data"][NETWORK].is_string());
}

#[tokio::test(start_paused = true)]
async fn plugin_keys_that_cannot_be_read_never_mean_no_keys() {
    let map = || object("v1", "ConfigMap", PLUGIN_KEYS).set("metadata.namespace", SYSTEM_NAMESPACE);
    let with_key = |pem: &str| map().set("data", json!({"team": pem}));
    let valid = || with_key(&ebb_testing::Signer::generate().public_key());
    for (before, edit, expected) in [
        (map(), Some(with_key("typo")), "unreadable"),
        (map(), Some(map().set("binaryData", json!({"team": "MFkw/w=="}))), "unreadable"),
        (map(), None, "none"),
        (valid(), Some(with_key("typo")), "named"),
        (valid(), None, "named"),
        (valid(), Some(map()), "none"),
    ] {
        let keys = |controller: &Controller| match controller.cluster.config().plugin_keys {
            PluginKeys::None => "none",
            PluginKeys::Named(_) => "named",
            PluginKeys::Unreadable => "unreadable",
        };
        let api = FakeApi::new();
        api.put(before);
        let controller = Controller::start(&api).await;
        match edit {
            Some(map) => drop(api.put(map)),
            None => api.remove("ConfigMap", PLUGIN_KEYS),
        }
        controller.seconds().await;
        assert_eq!(keys(&controller), expected);
        drop(controller);
        assert_eq!(keys(&Controller::start(&api).await), expected, "as soon as a restart has read the maps");
    }
}
