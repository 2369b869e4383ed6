//! The task of each Plugin, and waiting for Plugins to load.

use std::sync::Arc;

use ebb_api::plugin::PluginSpec;
use ebb_sandbox::{Bundled, Compiled, World};
use ebb_testing::{FakeApi, settle};
use futures::FutureExt;
use serde_json::json;
use tokio::runtime::Handle;

use super::fixture::{Controller, SANDBOX, plugin, source};
use crate::{Plugins, WorldHost, reconciler::Loader, worlds::Worlds};

#[tokio::test(start_paused = true)]
async fn a_deleted_plugin_leaves_no_task_and_one_of_the_same_name_gets_a_new_one() {
    let controller = Controller::start(&FakeApi::new()).await;
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    for _ in 0..2 {
        controller.apply("custom", json!({"source": source("absent")})).await;
        assert_eq!((tasks(), controller.worlds_of("custom")), (before + 1, vec!["autoscaler"]));
        controller.api.remove("Plugin", "custom");
        settle().await;
        assert_eq!((tasks(), controller.worlds_of("custom")), (before, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_waits_for_a_plugin_that_is_deleted_before_its_task_starts() {
    let api = FakeApi::new();
    let mut edge = plugin("edge", json!({"source": source("absent")}));
    edge["status"] = json!({"kind": "ingress"});
    api.put(edge);
    let (cluster, _watches) = api.cluster().await;
    let plugins = Plugins::new(cluster, SANDBOX.clone(), None).unwrap();
    let mut settled = Box::pin(plugins.wait_until_loaded(World::Ingress));
    assert!(settled.as_mut().now_or_never().is_none());
    assert!(plugins.wait_until_loaded(World::Build).now_or_never().is_some());
    api.remove("Plugin", "edge");
    settle().await;
    assert!(settled.now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_task_that_panics_stops_the_loop_with_its_cause() {
    struct Buggy;
    impl WorldHost for Buggy {
        type Plugin = ();
        const WORLD: World = World::Autoscaler;
        const BUNDLED: &[Bundled] = &[];

        fn bundled(&self, _: &'static Bundled, _: &PluginSpec) -> Arc<()> {
            Arc::default()
        }

        fn load(&self, _: &str, _: &PluginSpec, _: &Compiled) -> anyhow::Result<()> {
            Ok(())
        }

        fn placeholder(&self, _: &str, _: &PluginSpec, _: &str) -> Option<()> {
            panic!("a bug")
        }
    }

    let (api, mut worlds) = (FakeApi::new(), Worlds::default());
    worlds.register(Buggy);
    api.put(plugin("custom", json!({"source": source("absent")})));
    let (cluster, mut tasks) = api.cluster().await;
    tasks.spawn("the loop", async { Loader::new(cluster, worlds, SANDBOX.clone(), None).run().await });
    let error = tasks.supervise(settle()).await.unwrap_err().to_string();
    assert!(error.contains("the task of the Plugin custom has stopped") && error.contains("a bug"), "{error}");
}
