//! Replays all revisions of a trace through one policy, on every processor.

use std::{
    cmp::Reverse,
    num::NonZero,
    sync::{
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    candidate::Candidate,
    diagnostics::Diagnostics,
    replay::{self, ReplayObserver, Scenario},
    stats::{PolicyStats, Stats},
    trace::Trace,
    units::{MINUTE, SECOND, grouped},
};

/// How much of what one policy prints is shown.
const MAX_PRINTED_BYTES: usize = 32 << 10;

/// Each thread may hold one of the sandbox's slots, and one stays free for the fallback of a policy that fails.
const MAX_THREADS: usize = ebb_sandbox::SLOTS as usize - 1;

/// How many revisions the report draws.
const MAX_CHARTED: usize = 24;

enum Message {
    Printed(String),
    Finished(usize, anyhow::Result<Stats>),
}

#[derive(Default)]
struct Shared {
    next_revision: AtomicUsize,
    /// Summed over the revisions.
    seconds_done: AtomicU64,
    printed_bytes: AtomicUsize,
    has_failed: AtomicBool,
}

struct Worker<'a> {
    shared: &'a Shared,
    messages: Sender<Message>,
    /// How far into the present revision progress has been counted.
    second: u64,
}

pub fn replay(
    scenario: &Scenario,
    candidate: &Candidate,
    diagnostics: &mut Diagnostics,
) -> anyhow::Result<PolicyStats> {
    let (label, revisions) = (&candidate.label, scenario.trace.revisions.len());
    let (shared, started, charted) = (Shared::default(), Instant::now(), charted(scenario.trace));
    let (standby, total) = (candidate.standby.map(|standby| standby.mode), Stats::new(scenario.length));
    let mut policy =
        PolicyStats { label: label.clone(), standby, target: candidate.target, total, charted: Vec::new() };

    let order = longest_first(scenario.trace);
    thread::scope(|scope| {
        let (sender, messages) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(revisions) {
            let worker = Worker { shared: &shared, messages: sender.clone(), second: 0 };
            scope.spawn(|| worker.run(scenario, candidate, &order));
        }
        drop(sender);
        loop {
            match messages.recv_timeout(Duration::from_millis(200)) {
                Ok(Message::Printed(line)) => diagnostics.note(&line),
                Ok(Message::Finished(index, stats)) => {
                    let stats = stats.inspect_err(|_| shared.has_failed.store(true, Relaxed))?;
                    policy.total.add(&stats);
                    policy.charted.extend(charted.contains(&index).then_some((index, stats)));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return anyhow::Ok(()),
            }
            let seconds = (scenario.length / SECOND).max(1) * revisions as u64;
            diagnostics.progress(&format!("{label}: {}%", shared.seconds_done.load(Relaxed) * 100 / seconds));
        }
    })?;

    if shared.printed_bytes.load(Relaxed) > MAX_PRINTED_BYTES {
        diagnostics.note(&format!("{label} printed more than the {} KiB shown", MAX_PRINTED_BYTES >> 10));
    }
    if policy.total.has_read_usage && !scenario.workload.has_usage() {
        diagnostics
            .note(&format!("{label} reads what its pods use, and sees nothing without --cpu-share or --pod-memory"));
    }
    let (calls, seconds) = (grouped(policy.total.calls), started.elapsed().as_secs_f64());
    diagnostics.note(&format!("{label}: 100%, {calls} calls in {seconds:.1}s"));
    policy.charted.sort_by_key(|(index, _)| charted.iter().position(|charted| charted == index));
    Ok(policy)
}

/// So that no thread is left alone with a long replay at the end. The time with traffic decides the number of calls.
fn longest_first(trace: &Trace) -> Vec<usize> {
    let mut order = Vec::from_iter(0..trace.revisions.len());
    order.sort_by_cached_key(|index| {
        let batches = &trace.revisions[*index].batches;
        Reverse(batches.chunk_by(|one, next| one.time / MINUTE == next.time / MINUTE).count())
    });
    order
}

/// An even choice from the busiest revision to the quietest.
fn charted(trace: &Trace) -> Vec<usize> {
    let mut ranked = Vec::from_iter(0..trace.revisions.len());
    ranked.sort_by_cached_key(|index| u64::MAX - trace.revisions[*index].count());
    ranked.into_iter().step_by(trace.revisions.len().div_ceil(MAX_CHARTED).max(1)).collect()
}

impl Worker<'_> {
    fn run(mut self, scenario: &Scenario, candidate: &Candidate, order: &[usize]) {
        while let Some(&index) = order.get(self.shared.next_revision.fetch_add(1, Relaxed)) {
            self.second = 0;
            let stats = replay::revision(scenario, candidate, index, &mut self);
            self.count_progress(scenario.length);
            if self.shared.has_failed.load(Relaxed) || self.messages.send(Message::Finished(index, stats)).is_err() {
                return;
            }
        }
    }

    fn count_progress(&mut self, time: u64) {
        let before = std::mem::replace(&mut self.second, time / SECOND);
        self.shared.seconds_done.fetch_add(self.second - before, Relaxed);
    }
}

impl ReplayObserver for Worker<'_> {
    fn on_progress(&mut self, time: u64) -> bool {
        // A write at every call would make the threads wait for each other's caches.
        if time >= self.second * SECOND + MINUTE {
            self.count_progress(time);
        }
        !self.shared.has_failed.load(Relaxed)
    }

    fn on_print(&mut self, line: String) {
        if self.shared.printed_bytes.fetch_add(line.len() + 1, Relaxed) + line.len() < MAX_PRINTED_BYTES {
            // Nobody listens after a failure.
            let _ = self.messages.send(Message::Printed(line));
        }
    }
}
