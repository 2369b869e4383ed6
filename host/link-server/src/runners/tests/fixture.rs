//! A link server on an in-memory API. The uid of each object is its name.

use std::sync::Arc;

use ebb_api::{
    pod::Pod,
    serving::Revision,
    wasm::{Settings, runner},
};
use ebb_kube::{Cluster, Tasks};
use ebb_link::runner::{Assignment, FromController, LoadState, ToController};
use ebb_testing::FakeApi;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};

use crate::{LinkEvent, LinkServer, Runners};

pub const NAMESPACE: &str = "team";

pub struct Fixture {
    pub api: FakeApi,
    pub cluster: Arc<Cluster>,
    pub runners: Arc<Runners>,
    events: Arc<Mutex<Vec<String>>>,
    _tasks: Tasks,
}

impl Fixture {
    pub async fn new() -> Self {
        let api = FakeApi::new();
        let mut environment = api.environment();
        environment.capabilities.pods_share_address = true;
        let (cluster, _tasks) = api.cluster_in(environment).await;
        let (links, events) = (LinkServer::new(&cluster), Arc::<Mutex<Vec<_>>>::default());
        let seen = events.clone();
        links.subscribe(move |event| match event {
            LinkEvent::Loading(key) => seen.lock().push(format!("loading {}", key.name)),
            LinkEvent::Activity(key) => seen.lock().push(format!("activity {}", key.name)),
            LinkEvent::Runners(_) => seen.lock().push("runners".into()),
            LinkEvent::Demand(_) | LinkEvent::Serving(_) | LinkEvent::Refused(_) => {}
        });
        Self { api, cluster, runners: links.runners.clone(), events, _tasks }
    }

    pub fn take_events(&self) -> String {
        std::mem::take(&mut *self.events.lock()).join(", ")
    }

    pub fn revision(&self, name: &str, is_shared: bool) -> Revision {
        let (spec, status) =
            (json!({"containers": []}), json!({"isolation": if is_shared { "shared" } else { "pod" }}));
        let stored = self.put("serving.knative.dev/v1", "Revision", name, json!({"spec": spec, "status": status}));
        Revision::clone(&self.cluster.revisions.insert(from_value(stored).unwrap()))
    }

    pub fn scale(&self, name: &str, count: u32) {
        let fields = json!({"spec": {}, "status": {"desiredScale": count}});
        let stored = self.put("autoscaling.internal.knative.dev/v1alpha1", "PodAutoscaler", name, fields);
        self.cluster.autoscalers.insert(from_value(stored).unwrap());
    }

    pub fn pod(&self, name: &str, is_ready: bool) -> Arc<Pod> {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let fields = json!({"metadata": {"labels": runner::labels()}, "status": {"conditions": [ready]}});
        self.cluster.runner_pods.insert(from_value(self.put("v1", "Pod", name, fields)).unwrap())
    }

    /// `version` is the value of the one variable.
    pub fn assign(&self, revision: &Revision, version: &str) {
        let assignment = Assignment {
            revision_uid: revision.uid().unwrap(),
            revision: revision.name_any(),
            service: String::new(),
            settings: Settings::of(&revision.spec, revision.annotations(), "image"),
            environment: vec![("VERSION".into(), version.into())],
            volumes: Default::default(),
            pull_secrets: Vec::new(),
        };
        self.runners.assign(revision, assignment);
    }

    fn put(&self, api_version: &str, kind: &str, name: &str, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        for (field, value) in [("namespace", NAMESPACE), ("name", name), ("uid", name)] {
            object["metadata"][field] = value.into();
        }
        self.api.put(object)
    }
}

pub fn report(uid: &str, state: LoadState) -> ToController {
    ToController::Revision { revision_uid: uid.into(), state }
}

pub fn print(message: &FromController) -> String {
    match message {
        FromController::Assign(it) => format!("assign {} {}", it.revision_uid, it.environment[0].1),
        FromController::Remove { revision_uid } => format!("remove {revision_uid}"),
        FromController::Keep { revision_uid } => format!("keep {revision_uid}"),
        FromController::Retain { revision_uids, served_uids } => {
            let mut sorted = revision_uids.clone();
            sorted.sort();
            format!(
                "retain {}{}",
                sorted.join(" "),
                String::from_iter(served_uids.iter().map(|uid| format!(" (served {uid})")))
            )
        }
        FromController::Active { revision_uid, is_active: true } => format!("active {revision_uid}"),
        FromController::Active { revision_uid, is_active: false } => format!("idle {revision_uid}"),
        FromController::Unserved { revision_uid } => format!("unserved {revision_uid}"),
        FromController::Measure { revision_uid } => format!("measure {revision_uid}"),
        FromController::Heartbeat => "heartbeat".into(),
        FromController::Authorities { .. } => "authorities".into(),
    }
}
