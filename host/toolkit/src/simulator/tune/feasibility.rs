//! Refuses a goal for latency that the requests miss even on idle pods, since no settings can meet it.

use anyhow::ensure;
use fastrand::Rng;

use super::{
    goal::{Limit, Measure},
    options::Options,
};
use crate::simulator::{trace::Trace, units::SECOND};

const DRAWS: usize = 100_000;

/// With at most this many times the late requests that a goal allows, the trace's own draw may still meet it.
const TOLERANCE: f64 = 1.1;

pub fn check(options: &Options, trace: &Trace) -> anyhow::Result<()> {
    let mut random = Rng::with_seed(options.workload.seed);
    let batches = || trace.revisions.iter().flat_map(|revision| &revision.batches);
    let drawn = options.workload.request_time.as_ref().map(|given| (0..DRAWS).map(|_| given.draw(&mut random)));
    let drawn = drawn.map(Vec::from_iter);
    let share_over = |limit: u64| match &drawn {
        Some(times) => times.iter().filter(|time| **time > limit).count() as f64 / DRAWS as f64,
        None => {
            let late = batches().filter(|batch| batch.duration.map_or(SECOND, u64::from) > limit);
            let all: f64 = batches().map(|batch| f64::from(batch.requests)).sum();
            late.map(|batch| f64::from(batch.requests)).sum::<f64>() / all.max(1.0)
        }
    };
    let origin = match drawn {
        Some(_) => "by --request-time",
        None if batches().any(|batch| batch.duration.is_some()) => "by the trace; --request-time replaces its times",
        None => "since each takes 1s unless --request-time gives the app's time",
    };
    for goal in &options.goal {
        if let (Measure::Latency(percent), Limit::Time(limit)) = (goal.measure, goal.limit) {
            let late = 100.0 * share_over(limit);
            ensure!(
                late <= TOLERANCE * (100.0 - percent),
                "no settings can meet {goal}: {late:.1}% of the requests take longer even on an idle pod, {origin}"
            );
        }
    }
    Ok(())
}
