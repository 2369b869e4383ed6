//! What holds while parts change or fail.

mod apps;
mod changes;
mod clients;
mod crashes;
mod nodes;
mod outcomes;
mod tenants;
mod writes;

use serde_json::Value;

use crate::harness::{App, HttpClient, Test, signal, system};

/// The name of the leading controller's pod. It is empty between two leaders.
fn leader() -> String {
    let lease = system::namespace().object("lease", "ebb-controller").get();
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
}

/// Its one pod takes one request at a time.
fn single_slot() -> App {
    App::named("single").pods(1).spec("containerConcurrency", 1)
}

/// Runs `action` under steady load on an unrelated Service, and requires that no request to that Service fails.
fn with_load_on_another_service(test: &Test, action: impl FnOnce()) {
    test.deploy(&App::named("neighbour").pods(1)).under_load(action);
}

/// Runs `action` under steady load on every one of the clients, and returns all reports.
fn under_load(clients: &[HttpClient], action: Box<dyn FnOnce() + '_>) -> Vec<Value> {
    let Some((first, others)) = clients.split_first() else {
        action();
        return Vec::new();
    };
    let mut inner = Vec::new();
    let outer = first.under_load(|| inner = under_load(others, action));
    [inner, outer].concat()
}
