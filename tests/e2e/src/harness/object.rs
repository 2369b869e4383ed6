//! One object in the API: reading it, changing it and watching it.

use std::{io::BufReader, sync::mpsc, thread, time::Instant};

use anyhow::ensure;
use serde_json::{Deserializer, Value};

use super::{
    kubectl::CommandLine,
    namespace::Namespace,
    wait::{WAIT_TIMEOUT, eventually},
};

pub struct Object {
    pub(super) namespace: Namespace,
    pub(super) kind: String,
    pub(super) name: String,
}

impl Object {
    /// `kubectl VERB KIND NAME`; flags may follow the verb.
    pub fn kubectl(&self, verb: &str) -> CommandLine {
        self.namespace.kubectl(&format!("{verb} {} {}", self.kind, self.name))
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.kubectl("get").json()
    }

    /// A JSON merge patch, to run.
    pub fn patch(&self, patch: Value) -> CommandLine {
        self.kubectl("patch --type=merge").argument(format!("--patch={patch}"))
    }

    /// Waits until the object exists and passes `check`, and returns it.
    #[track_caller]
    pub fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        let Self { kind, name, .. } = self;
        // A watch costs one process, where polling would take CPU from the cluster under test.
        let words = format!("get {kind} --field-selector=metadata.name={name} --watch --output=json");
        let mut watch = self.namespace.kubectl(&words).spawn();
        let output = BufReader::new(watch.stdout.take().expect("a pipe"));
        let (sender, versions) = mpsc::channel();
        thread::spawn(move || {
            Deserializer::from_reader(output)
                .into_iter::<Value>()
                .map_while(Result::ok)
                .try_for_each(|v| sender.send(v))
        });

        let deadline = Instant::now() + WAIT_TIMEOUT;
        let mut last = Value::Null;
        let outcome = loop {
            match versions.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(object) if check(&object) => break Ok(object),
                Ok(object) => last = object,
                Err(error) => break Err(error),
            }
        };
        watch.kill().and_then(|()| watch.wait()).expect("the watch to end");
        match outcome {
            Ok(object) => object,
            Err(error) => panic!("gave up waiting until {kind}/{name} {what} ({error}); last saw: {last:#}"),
        }
    }

    /// Waits until the status describes the current spec and has this condition, and returns the object.
    #[track_caller]
    pub fn until_condition(&self, kind: &str, status: &str) -> Value {
        self.until(&format!("has {kind}={status}"), |object| {
            // Pods have no observedGeneration before Kubernetes 1.34.
            let current =
                object["kind"] == "Pod" || object["status"]["observedGeneration"] == object["metadata"]["generation"];
            current && condition(object, kind)["status"] == status
        })
    }

    #[track_caller]
    pub fn until_ready(&self) -> Value {
        self.until_condition("Ready", "True")
    }

    /// Waits until a field of the status has this value, and returns the object.
    #[track_caller]
    pub fn until_status(&self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.until(&format!("has status.{field} {value}"), |object| object["status"][field] == value)
    }

    #[track_caller]
    pub fn until_gone(&self) {
        eventually(&format!("{}/{} is gone", self.kind, self.name), || {
            let found = self.kubectl("get --ignore-not-found --output=yaml").try_run()?;
            ensure!(found.is_empty(), "{found}");
            Ok(())
        });
    }
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// The items of a list, which may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("expected a string, found {value}"),
    }
}
