//! Replays many choices of settings at once. A job is one revision in one draw of one choice, so all processors have
//! work whether the trace has one revision or thousands.

use std::{
    num::NonZero,
    slice,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use ebb_api::{Entries, standby::Mode};
use ebb_sandbox::autoscaler::Policy;
use fastrand::Rng;
use tokio_util::sync::CancellationToken;

use super::{
    figures::Figures,
    options::{Options, entries},
};
use crate::simulator::{
    candidate::{self, Candidate},
    diagnostics::Diagnostics,
    replay::{self, ReplayObserver, Scenario},
    stats::Stats,
    units::MINUTE,
};

/// One slot of the sandbox stays free for calls that share no instance.
const MAX_THREADS: usize = ebb_sandbox::SLOTS as usize - 1;

/// A trace this short, summed over its revisions, is replayed with several draws of any times that it leaves open.
const SHORT_TRACE: u64 = 30 * MINUTE;
const DRAWS: usize = 3;

/// The figures, or why the policy refused the settings or failed with them.
pub type Evaluation = Result<Figures, String>;

pub struct Evaluator<'a> {
    pub options: &'a Options,
    pub label: &'a str,
    pub policy: Arc<Policy>,
}

/// What is replayed, and from which slice on it is counted.
pub struct Part<'a> {
    draws: Vec<Scenario<'a>>,
    first_slice: usize,
    /// See [`Candidate::shares_instance`].
    shares_instance: bool,
}

struct Observer<'a> {
    stop: &'a CancellationToken,
    /// Virtual time in milliseconds, summed over all jobs.
    done: &'a AtomicU64,
    counted: u64,
}

impl<'a> Part<'a> {
    pub fn new(scenario: &Scenario<'a>, first_slice: usize, shares_instance: bool) -> Self {
        let trace = scenario.trace;
        let has_open_times =
            trace.revisions.iter().flat_map(|revision| &revision.batches).any(|batch| batch.spread > 0);
        let is_short = trace.length.saturating_mul(trace.revisions.len() as u64) <= SHORT_TRACE;
        let (mut draws, mut seeds) = (vec![scenario.clone()], Rng::with_seed(scenario.seed));
        while has_open_times && is_short && draws.len() < DRAWS {
            let mut draw = scenario.clone();
            draw.seed = seeds.u64(..);
            draws.push(draw);
        }
        Self { draws, first_slice, shares_instance }
    }

    pub fn draws(&self) -> usize {
        self.draws.len()
    }
}

impl Evaluator<'_> {
    pub fn configure(&self, settings: &Entries) -> Result<Candidate, String> {
        let Self { options, label, .. } = self;
        let (config, operator) = (entries(&options.config), entries(&options.config_autoscaler));
        candidate::configure(&options.workload, label, settings.clone(), &config, &operator, self.policy.clone())
            .map_err(|error| format!("{error:#}").replace(&format!(" (--set {label}:NAME=VALUE)"), ""))
    }

    /// A policy that is written with an SDK lists them when it refuses an unknown one.
    pub fn parameter_names(&self) -> Vec<String> {
        let refusal = self.configure(&[("unknown".into(), String::new())].into()).err().unwrap_or_default();
        let listed = refusal.lines().find_map(|line| line.split_once(", which has "));
        listed.into_iter().flat_map(|(_, names)| names.split(", ")).map(Into::into).collect()
    }

    /// Shows its progress under the name `what`. The result is absent after a stop.
    pub fn run_one(
        &self,
        what: &str,
        part: &Part,
        settings: &Entries,
        stop: &CancellationToken,
        diagnostics: &mut Diagnostics,
    ) -> Option<Evaluation> {
        let on_progress = |done: f64| diagnostics.progress(&format!("{what}: {:.0}%", done * 100.0));
        self.run(part, slice::from_ref(settings), stop, on_progress).pop().flatten()
    }

    /// The result is absent for settings that were not finished at the stop. `on_progress` gets how many are done.
    pub fn run(
        &self,
        part: &Part,
        all_settings: &[Entries],
        stop: &CancellationToken,
        mut on_progress: impl FnMut(f64),
    ) -> Vec<Option<Evaluation>> {
        let configure = |settings| Ok(Candidate { shares_instance: part.shares_instance, ..self.configure(settings)? });
        let candidates: Vec<Result<_, String>> = all_settings.iter().map(configure).collect();
        let (length, revisions) = (part.draws[0].length, part.draws[0].trace.revisions.len());
        let jobs_each = part.draws.len() * revisions;
        let (next_job, done) = (AtomicUsize::new(0), AtomicU64::new(0));
        let has_failed = Vec::from_iter(candidates.iter().map(|_| AtomicBool::new(false)));
        let run_job = |job: usize| {
            let (index, mut observer) = (job / jobs_each, Observer { stop, done: &done, counted: 0 });
            let (draw, revision) = (&part.draws[job % jobs_each / revisions], job % revisions);
            let candidate = candidates[index].as_ref().ok().filter(|_| !has_failed[index].load(Relaxed));
            let stats = candidate.map(|candidate| replay::revision(draw, candidate, revision, &mut observer));
            has_failed[index].fetch_or(matches!(stats, Some(Err(_))), Relaxed);
            observer.on_progress(length).then_some((job, stats))
        };

        let mut results = vec![None; candidates.len()];
        let mut sums = Vec::from_iter(candidates.iter().map(|_| Sum::default()));
        thread::scope(|scope| {
            let (sender, finished) = mpsc::sync_channel(MAX_THREADS);
            for _ in 0..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
                let jobs = std::iter::repeat_with(|| next_job.fetch_add(1, Relaxed));
                let jobs = jobs.take_while(|job| *job < candidates.len() * jobs_each);
                let sender = sender.clone();
                scope.spawn(move || jobs.map_while(run_job).try_for_each(|result| sender.send(result).ok()));
            }
            drop(sender);
            loop {
                match finished.recv_timeout(Duration::from_millis(200)) {
                    Ok((job, stats)) => {
                        let index = job / jobs_each;
                        if sums[index].add(job, stats) == jobs_each {
                            let sum = std::mem::take(&mut sums[index]);
                            results[index] = Some(self.figures(part, &candidates[index], sum));
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                on_progress(done.load(Relaxed) as f64 / ((length / 1000).max(1) * jobs_each as u64) as f64);
            }
        });
        results
    }

    fn figures(&self, part: &Part, candidate: &Result<Candidate, String>, sum: Sum) -> Evaluation {
        let (options, candidate) = (self.options, candidate.as_ref()?);
        if let Some((_, cause)) = sum.failure {
            return Err(cause);
        }
        let standby_cost = match candidate.standby.map(|standby| standby.mode) {
            Some(Mode::Paused) => options.paused_cost,
            Some(Mode::Stopped) => options.stopped_cost,
            None => 0.0,
        };
        let slices = sum.stats.as_ref().map_or(&[][..], |stats| &stats.slices[part.first_slice..]);
        Ok(Figures::of(slices, part.draws.len(), standby_cost, &options.goal, &options.measures()))
    }
}

/// The finished jobs of one choice of settings.
#[derive(Default)]
struct Sum {
    jobs: usize,
    stats: Option<Stats>,
    /// Of the earliest job, whichever failed first.
    failure: Option<(usize, String)>,
}

impl Sum {
    /// Returns how many jobs there now are. A job that was skipped has no result.
    fn add(&mut self, job: usize, result: Option<anyhow::Result<Stats>>) -> usize {
        match (result, &mut self.stats) {
            (Some(Ok(stats)), Some(sum)) => sum.add(&stats),
            (Some(Ok(stats)), None) => self.stats = Some(stats),
            (Some(Err(error)), _) if self.failure.as_ref().is_none_or(|(earliest, _)| job < *earliest) => {
                self.failure = Some((job, format!("{error:#}")));
            }
            _ => {}
        }
        self.jobs += 1;
        self.jobs
    }
}

impl ReplayObserver for Observer<'_> {
    fn on_progress(&mut self, time: u64) -> bool {
        let before = std::mem::replace(&mut self.counted, time / 1000);
        self.done.fetch_add(self.counted.saturating_sub(before), Relaxed);
        !self.stop.is_cancelled()
    }

    /// What hundreds of replays print would bury the progress. A failure still comes with its prints.
    fn on_print(&mut self, _: String) {}
}
