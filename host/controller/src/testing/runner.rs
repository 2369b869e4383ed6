//! Runs the rows of a table, and reports all that fail.

use ebb_kube::Key;
use ebb_testing::settle;

use super::{
    fixture::Fixture,
    matching::parse_place,
    objects::NAMESPACE,
    row::{Row, Step},
};
use crate::{status_throttle::Deferral, work_item::WorkItem};

/// Each step reconciles `subject` once. A step that states no writes or no requeue must have none.
pub async fn check(subject: &str, rows: impl IntoIterator<Item = Row>) {
    run(subject, rows, false).await;
}

/// Each step lets the whole loop run until it is idle, so a change has an effect only if it queues the right task.
/// KIngresses become ready, and PodAutoscalers get a first status. The initial scale is 0.
pub async fn check_loop(subject: &str, rows: impl IntoIterator<Item = Row>) {
    run(subject, rows, true).await;
}

async fn run(subject: &str, rows: impl IntoIterator<Item = Row>, is_loop: bool) {
    let mut report = String::new();
    for row in rows {
        let fixture = Fixture::new().await;
        row.before_start.into_iter().for_each(|object| fixture.put(object));
        settle().await;
        if is_loop {
            fixture.configure("config-autoscaler", "{allow-zero-initial-scale: true, initial-scale: 0}");
            let reconciler = fixture.reconciler.clone();
            fixture.tasks.borrow_mut().spawn("the reconcile loop", async move { reconciler.run().await });
            settle().await;
        }
        for (step, number) in row.steps.into_iter().zip(1..) {
            let faults = run_step(&fixture, subject, step, is_loop).await;
            report.extend(faults.iter().map(|fault| format!("\n{}, step {number}: {fault}", row.name)));
        }

        let deferral = if is_loop { Deferral::NewObjects } else { Deferral::Nothing };
        for task in if is_loop { all_tasks(&fixture) } else { vec![task(subject)] } {
            let _ = fixture.reconciler.reconcile(&task, deferral).await;
        }
        let mut writes = fixture.api.take_summary();
        writes.retain(|write| !row.refused.iter().any(|refused| write.starts_with(refused)));
        if row.is_settled != writes.is_empty() {
            report += &format!("\n{}: a further pass writes {writes:?}", row.name);
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// Returns what is wrong.
async fn run_step(fixture: &Fixture, subject: &str, step: Step, is_loop: bool) -> Vec<String> {
    fixture.advance_to(step.second).await;
    step.changes.into_iter().for_each(|change| change(fixture));
    settle().await;
    let mut faults = Vec::new();
    if is_loop {
        while fixture.initialize_autoscalers() | fixture.serve_ingresses() {
            settle().await;
        }
    } else {
        let deferral = if step.has_backlog { Deferral::All } else { Deferral::Nothing };
        match (fixture.reconciler.reconcile(&task(subject), deferral).await, step.error) {
            (Ok(requeue), None) if requeue == step.requeue => {}
            (Err(error), Some(words)) if format!("{error:#}").contains(words) => {}
            (outcome, _) => faults.push(format!("the outcome is {:?}", outcome.map_err(|error| format!("{error:#}")))),
        }
        settle().await;
    }
    let mut writes = fixture.api.take_summary();
    // Its name depends on a random key, so rows check this Secret by its content.
    let is_keyed = |write: &str| {
        let is_helpers = write.contains(" Secret ") && write.contains("-helper-") && !write.ends_with("-helper-pull");
        is_helpers || write.starts_with("create Secret ebb-runner-")
    };
    writes.retain(|write| !is_keyed(write));
    let writes = writes.join(", ").replace(&format!("status {subject}"), "status");
    if step.writes.map_or(!is_loop && !writes.is_empty(), |expected| expected != writes) {
        faults.push(format!("the writes are {writes:?}"));
    }
    faults.extend(step.expectations.into_iter().filter_map(|expectation| expectation(fixture, subject)));
    if step.is_setup { Vec::new() } else { faults }
}

fn task(place: &str) -> WorkItem {
    let [kind, name, _] = parse_place(place);
    let tasks = [
        WorkItem::Service,
        WorkItem::Configuration,
        WorkItem::Revision,
        WorkItem::Route,
        WorkItem::DomainMapping,
        WorkItem::Runner,
    ];
    tasks.into_iter().map(|task| task(Key::new(NAMESPACE, name))).find(|task| task.kind_and_key().0 == kind).unwrap()
}

fn all_tasks(fixture: &Fixture) -> Vec<WorkItem> {
    let kinds = ["Service", "Configuration", "Revision", "Route", "DomainMapping"];
    let objects = kinds.into_iter().flat_map(|kind| fixture.api.all(kind).into_iter().map(move |one| (kind, one)));
    objects.map(|(kind, object)| task(&format!("{kind} {}", object["metadata"]["name"].as_str().unwrap()))).collect()
}
