use std::time::Duration;

use ebb_testing::FakeApi;
use serde_json::json;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use super::*;

async fn until(what: &str, check: impl Fn() -> bool) {
    let wait = async {
        while !check() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.expect(what);
}

#[tokio::test]
async fn a_deleted_plugin_leaves_no_task_and_one_of_the_same_name_gets_a_new_one() {
    let api = FakeApi::new();
    let (cluster, mut loops) = api.cluster().await;
    let plugins = Plugins::new(cluster, Sandbox::new(None).unwrap(), None).unwrap();
    loops.spawn("the Plugins", {
        let plugins = plugins.clone();
        async move { plugins.run().await }
    });

    let tasks = || Handle::current().metrics().num_alive_tasks();
    let (before, policies) = (tasks(), &plugins.policies);
    for uid in ["first", "second"] {
        let (metadata, source) =
            (json!({"name": "own", "uid": uid}), json!({"configMap": {"name": "absent", "key": "own.wasm"}}));
        api.put(json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": metadata, "spec": {"source": source}}));
        until("the Plugin is followed", || policies.get("own").is_some()).await;
        assert_eq!(tasks(), before + 1);
        api.remove("Plugin", "own");
        until("its task has ended", || policies.get("own").is_none() && tasks() == before).await;
    }
}
