//! Chooses the tests whose needs are met, and runs them in groups that need the same set-up.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    process::ExitCode,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use clap::Parser;
use libtest_mimic::{Arguments, Trial};

use crate::{harness::system, needs::Need};

/// Tests mostly wait, so more run at once than there are processors.
const THREADS: usize = 4;
const SLOWEST_SHOWN: usize = 20;

static TIMES: Mutex<Vec<(Reverse<Duration>, &str)>> = Mutex::new(Vec::new());

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    arguments: Arguments,
    /// Also runs the tests whose names contain one of these
    more_filters: Vec<String>,
}

/// What `#[e2e]` registers.
pub struct Case {
    pub path: &'static str,
    pub needs: &'static [Need],
    pub run: fn(),
}

inventory::collect!(Case);

/// Groups run in this type's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    has_replicas: bool,
    is_exclusive: bool,
}

impl Case {
    fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_crate, name)| name)
    }

    fn trial(&'static self) -> Trial {
        Trial::test(self.name(), || {
            // The test's namespace and its panics are named after the thread.
            let (start, thread) = (Instant::now(), thread::Builder::new().name(self.name().into()));
            let outcome = thread.spawn(self.run)?.join();
            TIMES.lock()?.push((Reverse(start.elapsed()), self.name()));
            outcome.map_err(|_| "it panicked; see above".into())
        })
    }
}

pub fn run() -> ExitCode {
    let Options { mut arguments, more_filters } = Options::parse();
    let filters = [arguments.filter.take()].into_iter().chain(more_filters.into_iter().map(Some));
    let selections = Vec::from_iter(filters.map(|filter| Arguments { filter, ..arguments.clone() }));
    let is_selected = |case: &&'static Case| selections.iter().any(|one| !one.is_filtered_out(&case.trial()));
    let mut cases = Vec::from_iter(inventory::iter::<Case>().filter(is_selected));
    cases.sort_by_key(|case| case.path);

    let requires_all = std::env::var_os("EBB_TEST_REQUIRE_ALL").is_some();
    let mut groups = BTreeMap::<Group, Vec<Trial>>::new();
    for case in cases {
        if let Some(need) = case.needs.iter().find(|need| !need.is_met()) {
            assert!(!requires_all, "{} needs {need:?}, and EBB_TEST_REQUIRE_ALL is set", case.name());
            println!("NOT RUN, since it needs {need:?}: {}", case.name());
            continue;
        }
        let [has_replicas, is_exclusive] = [Need::Replicas, Need::Exclusive].map(|need| case.needs.contains(&need));
        groups.entry(Group { has_replicas, is_exclusive }).or_default().push(case.trial());
    }

    let (mut failures, mut replicas) = (0, None);
    for (group, trials) in groups {
        if group.has_replicas && !arguments.list {
            replicas.get_or_insert_with(|| [system::scale("controller", 2), system::scale("proxy", 3)]);
        }
        let threads = if group.is_exclusive { 1 } else { arguments.test_threads.unwrap_or(THREADS) };
        let arguments = Arguments { test_threads: Some(threads), ..arguments.clone() };
        failures += libtest_mimic::run(&arguments, trials).num_failed;
    }
    print_slowest();
    if failures == 0 {
        return ExitCode::SUCCESS;
    }
    // The run script shows the logs of ebb's pods, so those must stay.
    std::mem::forget(replicas);
    println!("{failures} tests failed");
    ExitCode::FAILURE
}

fn print_slowest() {
    let mut times = std::mem::take(&mut *TIMES.lock().expect("nothing panics with the lock"));
    times.sort();
    for (Reverse(time), name) in times.iter().take(SLOWEST_SHOWN) {
        println!("slowest: {:>3} s {name}", time.as_secs());
    }
}
