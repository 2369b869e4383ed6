//! The rows of a table.

use std::time::Duration;

use ebb_link::runner::LoadState;
use serde_json::json;

use super::{
    fake_runner::assignment,
    fixture::Fixture,
    matching::{condition_mismatch, matches, mismatch, parse_place, read},
    objects::{Object, format_traffic, nested, yaml},
};

/// One or more steps. A step makes its changes, reconciles, and checks the result.
pub struct Row {
    pub(super) name: &'static str,
    pub(super) before_start: Vec<Object>,
    pub(super) steps: Vec<Step>,
    /// How the writes that the API refuses start.
    pub(super) refused: Vec<&'static str>,
    pub(super) is_settled: bool,
}

/// Gets the place of the object under test, and returns what is wrong.
pub type Expectation = Box<dyn FnOnce(&Fixture, &str) -> Option<String>>;
pub type Change = Box<dyn FnOnce(&Fixture)>;

#[derive(Default)]
pub struct Step {
    pub(super) second: u64,
    pub(super) changes: Vec<Change>,
    pub(super) has_backlog: bool,
    pub(super) is_setup: bool,
    pub(super) writes: Option<&'static str>,
    pub(super) requeue: Option<Duration>,
    pub(super) error: Option<&'static str>,
    pub(super) expectations: Vec<Expectation>,
}

pub fn row(name: &'static str) -> Row {
    Row { name, before_start: Vec::new(), steps: vec![Step::default()], refused: Vec::new(), is_settled: true }
}

/// What a step changes.
impl Row {
    pub fn change(self, change: impl FnOnce(&Fixture) + 'static) -> Self {
        self.step(|step| step.changes.push(Box::new(change)))
    }

    /// Creates or replaces objects.
    pub fn given<const N: usize>(self, objects: [Object; N]) -> Self {
        self.change(|fixture| objects.into_iter().for_each(|object| fixture.put(object)))
    }

    /// For objects that exist before the loop starts.
    pub fn before_start<const N: usize>(self, objects: [Object; N]) -> Self {
        Self { before_start: objects.into(), ..self }
    }

    pub fn edit(self, place: &'static str, patch: &str) -> Self {
        let ([kind, name, path], patch) = (parse_place(place), yaml(patch));
        self.change(move |fixture| drop(fixture.api.patch(kind, name, nested(path, patch))))
    }

    pub fn remove(self, place: &'static str) -> Self {
        let [kind, name, _] = parse_place(place);
        self.change(|fixture| fixture.api.remove(kind, name))
    }

    pub fn config(self, map: &'static str, entries: &'static str) -> Self {
        self.change(|fixture| fixture.configure(map, entries))
    }

    /// Has the API refuse the writes that start with `write`.
    pub fn refuse(mut self, write: &'static str, code: u16, message: &'static str) -> Self {
        self.refused.push(write);
        self.change(move |fixture| fixture.api.refuse(write, code, message))
    }

    pub fn stop_refusing(mut self) -> Self {
        self.refused.clear();
        self.change(|fixture| fixture.api.stop_refusing())
    }

    /// Sets the status of a Revision's PodAutoscaler, as the scaling loop would.
    pub fn scale(self, revision: u32, desired: u32, actual: u32, conditions: &'static [&str]) -> Self {
        self.change(move |fixture| {
            let stored = Object(fixture.api.get("PodAutoscaler", &format!("app-{revision:05}")));
            let scaled =
                stored.set("status", json!({"desiredScale": desired, "actualScale": actual, "conditions": []}));
            fixture.put(conditions.iter().fold(scaled, |scaled, condition| scaled.condition(condition)));
        })
    }

    pub fn load(self, revision: u32, in_flight: u32) -> Self {
        self.change(move |fixture| fixture.report_load(revision, in_flight, 0))
    }

    /// For each Revision: its number, its requests in one second, and how many of them failed.
    pub fn responses<const N: usize>(self, counts: [(u32, u32, u32); N]) -> Self {
        self.change(move |fixture| fixture.report_responses(&counts))
    }

    /// Has a ready runner take its messages and report on a Revision. It is linked first, if need be.
    pub fn runner_says(self, revision: u32, state: LoadState) -> Self {
        self.change(move |fixture| fixture.runner.report(&fixture.api, &fixture.context, revision, state))
    }

    pub fn unlink_runner(self) -> Self {
        self.change(|fixture| fixture.runner.unlink())
    }

    pub fn serve_ingresses(self) -> Self {
        self.change(|fixture| assert!(fixture.serve_ingresses()))
    }

    pub fn with_backlog(self) -> Self {
        self.step(|step| step.has_backlog = true)
    }

    /// Moves the clock forward to this many seconds after the start.
    pub fn at(self, second: u64) -> Self {
        self.step(|step| step.second = second)
    }

    /// Starts the next step.
    pub fn then(mut self) -> Self {
        self.steps.push(Step::default());
        self
    }

    /// Starts the next step, and checks nothing about this one.
    pub fn reconciled(self) -> Self {
        self.step(|step| step.is_setup = true).then()
    }

    fn step(mut self, change: impl FnOnce(&mut Step)) -> Self {
        change(self.steps.last_mut().unwrap());
        self
    }
}

/// What a step must lead to.
impl Row {
    /// All writes in order, such as `apply Route app, status`. A bare `status` is that of the object under test.
    pub fn writes(self, writes: &'static str) -> Self {
        self.step(|step| step.writes = Some(writes))
    }

    pub fn requeue(self, seconds: u64) -> Self {
        self.requeue_ms(seconds * 1000)
    }

    pub fn requeue_ms(self, milliseconds: u64) -> Self {
        self.step(|step| step.requeue = Some(Duration::from_millis(milliseconds)))
    }

    pub fn fails(self, words: &'static str) -> Self {
        self.step(|step| step.error = Some(words))
    }

    /// Unless a row says this, a further reconcile after its last step must write nothing.
    pub fn allow_further_writes(self) -> Self {
        Self { is_settled: false, ..self }
    }

    /// The place may have more fields. Null means absent, and a map or a list also matches a string that holds JSON.
    pub fn has(self, place: &'static str, expected: &str) -> Self {
        let expected = yaml(expected);
        self.expect(move |fixture, _| mismatch(fixture, place, &expected))
    }

    pub fn status(self, expected: &str) -> Self {
        let expected = yaml(expected);
        self.expect(move |fixture, subject| mismatch(fixture, &format!("{subject} status"), &expected))
    }

    /// `TYPE STATUS [REASON [PART OF THE MESSAGE]]`, or `TYPE absent`.
    pub fn condition(self, expected: &'static str) -> Self {
        self.expect(|fixture, subject| condition_mismatch(fixture, subject, expected))
    }

    pub fn condition_of(self, place: &'static str, expected: &'static str) -> Self {
        self.expect(|fixture, _| condition_mismatch(fixture, place, expected))
    }

    /// The traffic in the status, such as `app-00001 90%, app-00002 latest 10% #canary`.
    pub fn traffic(self, expected: &'static str) -> Self {
        self.expect(move |fixture, subject| {
            let found = format_traffic(&read(fixture, subject)["status"]["traffic"]);
            (found != expected).then(|| format!("the traffic is {found:?}, not {expected:?}"))
        })
    }

    /// The names of all objects of a kind, in order.
    pub fn lists(self, kind: &'static str, expected: &'static str) -> Self {
        self.expect(move |fixture, _| {
            let all = fixture.api.all(kind);
            let mut names = Vec::from_iter(all.iter().filter_map(|object| object["metadata"]["name"].as_str()));
            names.sort();
            (names.join(" ") != expected).then(|| format!("each {kind} is {names:?}, not {expected:?}"))
        })
    }

    /// What a runner would be given for a Revision, as [`Self::has`] compares it. `null` if it is not assigned.
    pub fn assigned(self, revision: u32, expected: &str) -> Self {
        let expected = yaml(expected);
        self.expect(move |fixture, _| {
            let found = assignment(&fixture.context, revision);
            let is_right = found.is_null() == expected.is_null() && matches(&found, &expected);
            (!is_right).then(|| format!("the assignment is {:.500}, not {expected}", found.to_string()))
        })
    }

    pub fn holds(self, what: &'static str, is_true: impl FnOnce(&Fixture) -> bool + 'static) -> Self {
        self.expect(move |fixture, _| (!is_true(fixture)).then(|| format!("it is not true that {what}")))
    }

    fn expect(self, expectation: impl FnOnce(&Fixture, &str) -> Option<String> + 'static) -> Self {
        self.step(|step| step.expectations.push(Box::new(expectation)))
    }
}
