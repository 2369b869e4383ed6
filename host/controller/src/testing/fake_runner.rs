//! A stand-in for the namespace's shared runner.

use std::cell::RefCell;

use ebb_api::{keys, pod::Pod};
use ebb_link::runner::{Files, FromController, LoadState, ToController};
use ebb_link_server::RunnerSession;
use ebb_testing::FakeApi;
use serde_json::{Value, from_value, json};

use super::objects::object;
use crate::context::Context;

#[derive(Default)]
pub struct FakeRunner(RefCell<Option<RunnerSession>>);

impl FakeRunner {
    pub fn report(&self, api: &FakeApi, context: &Context, revision: u32, state: LoadState) {
        let mut session = self.0.borrow_mut();
        let session = session.get_or_insert_with(|| {
            let pod = object("v1", "Pod", "runner").label(keys::RUNNER, "true").condition("Ready True");
            let pod: Pod = from_value(api.put(pod)).unwrap();
            context.links.runners.open_session(&context.cluster.runner_pods.insert(pod))
        });
        session.take_messages().for_each(drop);
        session.receive(ToController::Revision { revision_uid: uid(revision), state });
    }

    pub fn unlink(&self) {
        self.0.take();
    }
}

/// What a new runner would be sent, with its variables as a map and its files as text. Null if it is sent nothing.
pub fn assignment(context: &Context, revision: u32) -> Value {
    let session = context.links.runners.open_session(&from_value(json!(object("v1", "Pod", "new"))).unwrap());
    let text = |files: &Files| Value::from_iter(files.iter().map(|(path, it)| (path, String::from_utf8_lossy(&it.0))));
    let found = session.take_messages().find_map(|message| match &*message {
        FromController::Assign(it) if it.revision_uid == uid(revision) => Some(json!({
            "service": it.service,
            "settings": it.settings,
            "environment": Value::from_iter(it.environment.clone()),
            "volumes": Value::from_iter(it.volumes.iter().map(|(path, files)| (path, text(files)))),
            "pullSecrets": Vec::from_iter(it.pull_secrets.iter().map(|(name, files)| (name, files.as_ref().map(text)))),
        })),
        _ => None,
    });
    found.unwrap_or_default()
}

fn uid(revision: u32) -> String {
    format!("revision-app-{revision:05}")
}
