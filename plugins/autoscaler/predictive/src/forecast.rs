//! The times at which an idle pod is worth keeping, by the gaps, by the clock or by both, whichever has done best.

use std::{iter, ops::Range};

use crate::{
    gaps::{Gaps, MIN_GAP_SECONDS},
    minutes::Minutes,
    rates::Rates,
};

/// The pod always stays for this long after a request.
pub const MIN_STAY_MS: u64 = (MIN_GAP_SECONDS + 1) * 1000;

/// What a gap weighs in a method's cost, against the one after it.
const COST_FADE: f32 = 0.95;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Both,
    Gaps,
    Clock,
}

/// Of two with the same cost, the first is used.
const METHODS: [Method; 3] = [Method::Both, Method::Gaps, Method::Clock];

#[derive(Default)]
pub struct Forecast {
    pub gaps: Gaps,
    pub minutes: Minutes,
    /// What each method would have cost in recent gaps, in pod-seconds, with a cold start at its worth.
    pub costs: [f32; METHODS.len()],
}

/// What a forecast is for.
#[derive(Clone, Copy)]
pub struct Idle {
    /// When the last load ended.
    pub since_ms: u64,
    pub burst_seconds: u64,
    pub startup_ms: u64,
    /// The pod-seconds that avoiding a cold start is worth.
    pub worth: f32,
}

impl Forecast {
    /// Learns from a gap that load ended in `end_second`.
    pub fn learn(&mut self, idle: Idle, end_second: u64) {
        let seconds = end_second.saturating_sub(idle.since_ms / 1000);
        if seconds < MIN_GAP_SECONDS {
            return;
        }
        let (rates, end_ms) = (Rates::new(&self.gaps.counts(idle.burst_seconds)), end_second * 1000);
        let costs = METHODS.map(|method| {
            let (mut pod_ms, mut is_warm) = (0, false);
            for run in self.runs(method, &rates, idle, idle.since_ms..end_ms + 1) {
                pod_ms += run.end.min(end_ms).saturating_sub(run.start);
                is_warm |= (run.start + idle.startup_ms..run.end).contains(&end_ms);
            }
            pod_ms as f32 / 1000.0 + if is_warm { 0.0 } else { idle.worth }
        });
        self.costs.iter_mut().zip(costs).for_each(|(sum, cost)| *sum = *sum * COST_FADE + cost);
        self.gaps.record(seconds, idle.burst_seconds, end_second);
    }

    /// The present or the next time for which a pod should run.
    pub fn next_run(&self, idle: Idle, now_ms: u64) -> Option<Range<u64>> {
        let best = METHODS.into_iter().zip(self.costs).min_by(|a, b| a.1.total_cmp(&b.1));
        let rates = Rates::new(&self.gaps.counts(idle.burst_seconds));
        self.runs(best?.0, &rates, idle, now_ms..u64::MAX).find(|run| run.end > now_ms)
    }

    /// Joins windows into the times for which a pod runs. A pod starts ahead of its window, and one that is there stays
    /// through a pause too short to start another in.
    fn runs(&self, method: Method, rates: &Rates, idle: Idle, span: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let Idle { since_ms, startup_ms, worth, .. } = idle;
        let span_if = |is_used: bool| if is_used { span.clone() } else { span.start..0 };
        let mut by_gaps = rates.windows(since_ms, span_if(method != Method::Clock), worth).peekable();
        let mut by_clock = self.minutes.windows(since_ms, span_if(method != Method::Gaps), worth).peekable();
        let by_either = iter::from_fn(move || {
            let is_first = |window: &Range<u64>| by_clock.peek().is_none_or(|other| window.start <= other.start);
            by_gaps.next_if(is_first).or_else(|| by_clock.next())
        });
        let mut windows = iter::once(since_ms..since_ms + MIN_STAY_MS).chain(by_either).peekable();
        iter::from_fn(move || {
            let Range { start, mut end } = windows.next()?;
            while let Some(next) = windows.next_if(|next| next.start <= end + startup_ms) {
                end = end.max(next.end);
            }
            Some(start.saturating_sub(startup_ms)..end)
        })
    }
}
