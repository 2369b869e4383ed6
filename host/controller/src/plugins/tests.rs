use std::{convert::Infallible, time::Duration};

use kube::{Client, client::Body, runtime::watcher};
use serde_json::json;
use tokio::{
    runtime::Handle,
    sync::{Mutex, mpsc},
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
    let (events, unsent) = mpsc::unbounded_channel::<String>();
    let unsent = Arc::new(Mutex::new(unsent));
    let api = tower::service_fn(move |request: http::Request<Body>| {
        let (is_watch, unsent) = (request.uri().to_string().contains("watch=true"), unsent.clone());
        async move {
            let empty = json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string();
            let answer = if is_watch { unsent.lock().await.recv().await.unwrap_or_default() } else { empty };
            Ok::<_, Infallible>(http::Response::new(Body::from(answer.into_bytes())))
        }
    });
    let (cluster, sandbox) = (Arc::new(Cluster::new(Client::new(api, ""), None)), Sandbox::new(None).unwrap());
    let policies = Arc::new(Policies::new(sandbox.clone()).unwrap());
    let (classes, adapters) = (Classes::new(sandbox.clone()).unwrap(), Adapters::new(sandbox.clone()));
    let plugins =
        Plugins::new(cluster.clone(), sandbox, policies.clone(), classes.into(), adapters.into(), None, false);

    let send = |event: &str, uid: u32, version: u32| {
        let metadata = json!({"name": "own", "uid": uid.to_string(), "resourceVersion": version.to_string()});
        let spec = json!({"source": {"configMap": {"name": "absent", "key": "own.wasm"}}});
        let object = json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": metadata, "spec": spec});
        events.send(format!("{}\n", json!({"type": event, "object": object}))).unwrap();
    };
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let check = async {
        cluster.plugins.filled().await;
        let before = tasks();
        for uid in [10, 20] {
            send("ADDED", uid, uid);
            until("the Plugin is followed", || policies.get("own").is_some()).await;
            assert_eq!(tasks(), before + 1);
            send("DELETED", uid, uid + 1);
            until("its task has ended", || policies.get("own").is_none() && tasks() == before).await;
        }
    };
    tokio::select! {
        () = check => {}
        () = plugins.run() => unreachable!(),
        () = cluster.plugins.watch(&cluster.client, watcher::Config::default()) => unreachable!(),
    }
}
