//! A pod's status, written as a kubelet writes it.

use ebb_kube::Key;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::node::pod::process::Exit;

/// Why a container cannot start yet.
pub struct SetupError {
    container: String,
    reason: &'static str,
    message: String,
}

impl SetupError {
    pub fn of(container: &Container, reason: &'static str) -> impl FnOnce(anyhow::Error) -> Self {
        move |error| Self { container: container.name.clone(), reason, message: format!("{error:#}") }
    }
}

pub struct StatusWriter {
    api: Api<ebb_api::pod::Pod>,
    name: String,
    state: Mutex<State>,
}

struct State {
    /// In the order of the spec.
    containers: Vec<ContainerStatus>,
    is_ready: bool,
    was_ready: bool,
    last_transition: Value,
    start_time: Value,
    final_phase: Option<&'static str>,
    /// The reason and the message of the final phase.
    cause: Option<(&'static str, &'static str)>,
}

struct ContainerStatus {
    name: String,
    image: Option<String>,
    is_init: bool,
    starts: u32,
    state: Value,
    last_state: Value,
}

pub fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}

impl StatusWriter {
    pub fn new(client: &Client, pod: &Key, spec: &PodSpec) -> Self {
        let init = spec.init_containers.iter().flatten().map(|container| (container, true));
        let reason = if init.clone().next().is_some() { "PodInitializing" } else { "ContainerCreating" };
        let containers =
            init.chain(spec.containers.iter().map(|container| (container, false))).map(|(container, is_init)| {
                ContainerStatus {
                    name: container.name.clone(),
                    image: container.image.clone(),
                    is_init,
                    starts: 0,
                    state: json!({"waiting": {"reason": reason}}),
                    last_state: json!({}),
                }
            });
        let state = State {
            containers: containers.collect(),
            is_ready: false,
            was_ready: false,
            last_transition: now(),
            start_time: now(),
            final_phase: None,
            cause: None,
        };
        Self { api: Api::namespaced(client.clone(), &pod.namespace), name: pod.name.clone(), state: state.into() }
    }

    pub fn was_ready(&self) -> bool {
        self.state.lock().was_ready
    }

    /// This is written to the API with the next change.
    pub fn started(&self, container: &str) {
        self.change(container, |entry| {
            entry.starts += 1;
            entry.state = json!({"running": {"startedAt": now()}});
        });
    }

    pub async fn exited(&self, container: &str, exit: &Exit, will_restart: bool) {
        let reason = match exit.code {
            _ if exit.is_out_of_memory => "OOMKilled",
            0 => "Completed",
            _ => "Error",
        };
        let message = exit.message.as_ref().or((exit.code != 0).then_some(&exit.log_tail));
        let ended = json!({"exitCode": exit.code, "reason": reason, "message": message});
        self.terminated(container, ended, will_restart).await;
    }

    /// For a Job's container, which is not tried again.
    pub async fn failed_to_start(&self, container: &str, error: &anyhow::Error) {
        let ended = json!({"exitCode": 128, "reason": "StartError", "message": format!("{error:#}")});
        self.terminated(container, ended, false).await;
    }

    async fn terminated(&self, container: &str, mut ended: Value, will_restart: bool) {
        self.change(container, |entry| {
            (ended["startedAt"], ended["finishedAt"]) = (entry.state["running"]["startedAt"].clone(), now());
            let ended = json!({"terminated": ended});
            match will_restart {
                true => (entry.state, entry.last_state) = (json!({"waiting": {"reason": "CrashLoopBackOff"}}), ended),
                false => entry.state = ended,
            }
        });
        self.set_ready(false).await;
    }

    pub async fn finish(&self, has_succeeded: bool, cause: Option<(&'static str, &'static str)>) {
        {
            let mut state = self.state.lock();
            (state.final_phase, state.cause) = (Some(if has_succeeded { "Succeeded" } else { "Failed" }), cause);
        }
        self.set_ready(false).await;
    }

    pub async fn waiting(&self, SetupError { container, reason, message }: SetupError) {
        self.change(&container, |entry| entry.state = json!({"waiting": {"reason": reason, "message": message}}));
        self.set_ready(false).await;
    }

    /// Must be called before the pod becomes ready, because the proxy reads the port from the annotation.
    pub async fn set_port(&self, annotation: &str, port: u16) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation: port.to_string()}}}));
        // These writes fail only once the pod is gone.
        let _ = self.api.patch(&self.name, &PatchParams::default(), &patch).await;
    }

    pub async fn set_ready(&self, is_ready: bool) {
        let status = {
            let mut state = self.state.lock();
            if state.is_ready != is_ready {
                (state.is_ready, state.was_ready, state.last_transition) = (is_ready, true, now());
            }
            state.status()
        };
        let _ =
            self.api.patch_status(&self.name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await;
    }

    fn change(&self, container: &str, change: impl FnOnce(&mut ContainerStatus)) {
        self.state.lock().containers.iter_mut().find(|entry| entry.name == container).map(change);
    }
}

impl State {
    fn status(&self) -> Value {
        let statuses = |is_init| {
            let selected = self.containers.iter().filter(|entry| entry.is_init == is_init);
            Value::from_iter(selected.map(|entry| {
                json!({
                    "name": entry.name,
                    "image": entry.image,
                    "imageID": "",
                    "ready": self.is_ready,
                    "restartCount": entry.starts.saturating_sub(1),
                    "state": entry.state,
                    "lastState": entry.last_state,
                })
            }))
        };
        let has_started = self.containers.iter().all(|entry| entry.starts > 0);
        let ready = if self.is_ready { "True" } else { "False" };
        json!({
            "phase": self.final_phase.unwrap_or(if has_started { "Running" } else { "Pending" }),
            "reason": self.cause.map(|(reason, _)| reason),
            "message": self.cause.map(|(_, message)| message),
            "startTime": self.start_time,
            "podIP": "127.0.0.1",
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": self.last_transition}],
            "initContainerStatuses": statuses(true),
            "containerStatuses": statuses(false),
        })
    }
}
