//! The requests in each recent minute of the clock, and the period with which they repeat.
//!
//! A job that runs by the clock is due in the same minute of each period, however late its last run was. The gaps
//! between its requests do not show that, since each holds the delays of two runs.

use std::ops::Range;

use ebb_sdk::autoscaler::Sample;

/// A minute and a tick, so that some call sees each minute whole.
pub const HISTORY_SECONDS: u32 = 62;

pub const MAX_MINUTES: usize = 720;

const MINUTE_MS: u64 = 60_000;

/// In minutes. Any crontab line that names only minutes repeats with one of these.
const PERIODS: [u8; 15] = [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240];

/// A period is judged on this many rounds, or on two hours if that is longer.
const JUDGED_ROUNDS: usize = 16;

/// A period with a lower share of repeats is taken for chance.
const MIN_SHARE: f32 = 0.1;

/// A minute is foreseen from this many past rounds, each of which weighs `FADE` times the one after it.
const ROUNDS: u64 = 12;
const FADE: f32 = 0.85;

/// The weight of an imagined round with no request, so that a single round counts for less than many.
const PRIOR_EMPTY: f32 = 0.3;

/// The weight of an imagined round with one more request in a minute that has had some.
const PRIOR_MORE: f32 = 0.05;

/// The chance that a request falls in the minute before or after its usual one.
const SPILL: f32 = 0.02;

/// After this many periods with no request, none is expected.
const MISSED_ROUNDS: u64 = 4;

#[derive(Default)]
pub struct Minutes {
    /// The last minute with a request, since the Unix epoch.
    pub last: u64,
    /// Oldest first, up to `last`. A count stops at 255.
    pub counts: Vec<u8>,
    /// In minutes, or 0 if nothing repeats.
    pub period: u8,
}

impl Minutes {
    /// Counts the requests of this minute and the one before. Samples that an earlier call saw do not count twice.
    pub fn record(&mut self, history: &[Sample], now_second: u64) {
        let (earlier, present) = history.split_at(history.len().saturating_sub((now_second % 60) as usize));
        let previous = &earlier[earlier.len().saturating_sub(60)..];
        for (minute, samples) in [((now_second / 60).saturating_sub(1), previous), (now_second / 60, present)] {
            let count = samples.iter().map(|sample| sample.requests).sum::<f32>().ceil() as u8;
            if count > 0 {
                self.raise(minute, count);
            }
        }
    }

    fn raise(&mut self, minute: u64, count: u8) {
        let is_new = minute > self.last;
        if self.counts.is_empty() || minute.abs_diff(self.last) >= MAX_MINUTES as u64 {
            *self = Self { last: minute, counts: vec![0], period: 0 };
        } else if is_new {
            self.counts.resize(self.counts.len() + (minute - self.last) as usize, 0);
            self.counts.drain(..self.counts.len().saturating_sub(MAX_MINUTES));
            self.last = minute;
        }
        if let Some(known) = self.counts.iter_mut().rev().nth((self.last - minute) as usize) {
            *known = count.max(*known);
        }
        if is_new {
            self.find_period();
        }
    }

    /// `None` for a minute before the record begins.
    fn count(&self, minute: u64) -> Option<u8> {
        self.last.checked_sub(minute).map_or(Some(0), |age| self.counts.iter().rev().nth(age as usize).copied())
    }

    /// Chooses the period with which a minute with requests most often repeats.
    fn find_period(&mut self) {
        let mut best = (MIN_SHARE, 0);
        for period in PERIODS {
            let span = (usize::from(period) * JUDGED_ROUNDS).max(120);
            let recent = &self.counts[self.counts.len().saturating_sub(span)..];
            let (mut tries, mut hits) = (0_u16, 0_u16);
            for (earlier, later) in recent.iter().zip(recent.iter().skip(period.into())) {
                tries += u16::from(*earlier > 0 || *later > 0);
                hits += u16::from(*earlier > 0 && *later > 0);
            }
            let share = f32::from(hits) / (f32::from(tries) + 1.0);
            if share > best.0 {
                best = (share, period);
            }
        }
        self.period = best.1;
    }

    /// The minutes within `span` in which a pod is worth keeping, if there has been no load since `busy_ms`.
    pub fn windows(&self, busy_ms: u64, span: Range<u64>, worth: f32) -> impl Iterator<Item = Range<u64>> {
        let end = busy_ms / MINUTE_MS + u64::from(self.period) * MISSED_ROUNDS;
        (span.start / MINUTE_MS..span.end.div_ceil(MINUTE_MS).min(end))
            .map(move |minute| (minute * MINUTE_MS).max(busy_ms)..(minute + 1) * MINUTE_MS)
            .filter(move |window| self.gain(window, worth) > 0.0)
    }

    /// What a pod would have saved in the same minute of past periods, less what it would have cost, in pod-seconds.
    fn gain(&self, window: &Range<u64>, worth: f32) -> f32 {
        let (minute, seconds) = (window.start / MINUTE_MS, (window.end - window.start) as f32 / 1000.0);
        let so_far = self.count(minute).unwrap_or(0).min(u8::MAX - 1);
        let mut gain = if so_far > 0 { PRIOR_MORE * worth } else { 0.0 } - PRIOR_EMPTY * seconds;
        let mut weight = 1.0;
        for round in 1..=ROUNDS {
            let past = minute.saturating_sub(round * u64::from(self.period));
            let Some(count) = self.count(past) else { break };
            let is_near = || self.count(past.saturating_sub(1)).max(self.count(past + 1)) > Some(0);
            let saved = match count.checked_sub(so_far) {
                None => 0.0,
                Some(0) if so_far == 0 && is_near() => SPILL * worth - seconds,
                Some(0) => -seconds,
                // The more requests are to come, the sooner the first of them ends the wait.
                Some(more) => worth - seconds / (f32::from(more) + 1.0),
            };
            gain += weight * saved;
            weight *= FADE;
        }
        gain
    }
}
