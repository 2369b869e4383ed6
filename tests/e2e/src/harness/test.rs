//! A test's own namespace, which is deleted when the test ends.

use std::{
    env,
    ops::Deref,
    process,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde_json::json;

use super::{kubectl, namespace::Namespace};

static STARTED: AtomicUsize = AtomicUsize::new(0);

pub struct Test {
    namespace: Namespace,
}

impl Test {
    pub fn start() -> Self {
        let thread = thread::current();
        let test = thread.name().and_then(|path| path.rsplit("::").next()).unwrap_or("test").replace('_', "-");
        let name = format!("{test:.32}-{}-{}", process::id(), STARTED.fetch_add(1, Ordering::Relaxed));
        let metadata = json!({"name": name, "labels": {"test.ebb.dev/e2e": ""}});
        kubectl("create").manifest(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).run();
        let namespace = Namespace { name };
        namespace.object("serviceaccount", "default").until("exists", |_| true);
        Self { namespace }
    }

    /// Enforces `restricted` Pod Security in the namespace.
    pub fn restrict(&self) {
        kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", self.name)).run();
    }

    fn describe(&self) {
        for words in [
            "get ksvc,configurations,revisions,rt,podautoscalers,kingress,deployments,pods",
            "get events --sort-by=.lastTimestamp",
            "logs --selector=serving.knative.dev/revision --all-containers --prefix --tail=20 --ignore-errors",
        ] {
            let output = self.kubectl(words).try_run().unwrap_or_else(|error| format!("{error:#}"));
            eprintln!("\n$ kubectl -n {} {words}\n{output}", self.name);
        }
    }
}

impl Deref for Test {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if thread::panicking() {
            self.describe();
            if env::var("KEEP").is_ok_and(|keep| !keep.is_empty()) {
                return eprintln!("The namespace {} stays until the next run.", self.name);
            }
        }
        if let Err(error) = kubectl(&format!("delete namespace {} --wait=false", self.name)).try_run() {
            eprintln!("{error:#}");
        }
    }
}
