//! How the app itself did over the last seconds, apart from any wait for a pod.

use ebb_sdk::autoscaler::{Distribution, Observation, Responses};
use serde::{Deserialize, Serialize};

use crate::{
    app::{count_late, exceeds_allowance},
    demand,
};

/// The least share of the app's time that more pods must save.
const MIN_GAIN: f64 = 0.1;

/// Times are in seconds, and rates in requests a second.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Health {
    pub responses: f64,
    pub throughput: f64,
    pub arrival_rate: f64,
    /// The average number of requests that pods were answering.
    pub load: f64,
    /// For a stalled app, at least the time for which it has held its requests.
    pub median: f64,
    answered_median: f64,
    pub p95: f64,
    /// The mean of the times' logarithms, and its variance as an estimate. It shows a smaller change than the median.
    log_time: (f64, f64),
    pub failed_share: f64,
    /// The app alone makes too many requests late.
    pub is_slow: bool,
    pub is_failing: bool,
    /// Most requests waited for a pod.
    pub is_queueing: bool,
    /// Requests pile up, in the queue or in the app.
    pub is_behind: bool,
    /// What had piled up is shrinking fast.
    pub is_catching_up: bool,
    /// The app holds on to its requests and answers few.
    pub is_stalled: bool,
}

impl Health {
    /// `is_settled` says that the pods were ready for all of the time that the responses cover.
    pub fn of(observation: &Observation, recent: &Responses, target: f64, is_settled: bool) -> Self {
        let samples = demand::last(&observation.history, recent.seconds as usize);
        let (seconds, responses) = (f64::from(recent.seconds.max(1)), recent.app.count() as f64);
        let percentile = |percent| recent.app.percentile_ms(percent).unwrap_or(0.0) / 1000.0;
        // A request that the proxy refused or timed out says nothing about the app.
        let unserved =
            recent.total.count().saturating_sub(recent.app.count()).saturating_sub(recent.statuses.abandoned.into());
        let failed = u64::from(recent.statuses.server_error).saturating_sub(unserved) as f64;
        let arrivals = demand::arrivals(samples);
        // Those that were running at the start have had twice the target to end.
        let held = samples.first().map_or(0.0, |first| f64::from(first.concurrency).min(observation.in_flight.into()));
        let is_holding = is_settled && seconds >= 2.0 * target && held > 2.0 * responses + 2.0;
        let is_stalled = is_holding && responses <= 0.8 * arrivals;
        Self {
            responses,
            throughput: responses / seconds,
            arrival_rate: arrivals / seconds,
            load: (samples.iter().map(|sample| f64::from(sample.concurrency)).sum::<f64>() / seconds)
                .min(2.0 * f64::from(observation.in_flight) + responses * recent.app.mean_ms / 1000.0 / seconds),
            median: percentile(50.0).max(if is_stalled { seconds } else { 0.0 }),
            answered_median: percentile(50.0),
            p95: percentile(95.0),
            log_time: log_time(&recent.app),
            failed_share: failed / responses.max(1.0),
            is_slow: exceeds_allowance(count_late(&recent.app, target), responses),
            is_failing: exceeds_allowance(failed, responses),
            is_queueing: recent.queue.percentile_ms(50.0).is_some_and(|wait_ms| wait_ms > 1.0),
            is_behind: is_stalled
                || responses < (0.8 * arrivals).min(arrivals - 3.0 * arrivals.sqrt())
                || recent.queue.percentile_ms(50.0).is_some_and(|wait_ms| wait_ms > target * 1000.0),
            is_catching_up: responses > 1.2 * arrivals + 2.0 * arrivals.sqrt(),
            is_stalled,
        }
    }

    pub fn is_poor(&self) -> bool {
        self.is_slow || self.is_failing || self.is_stalled
    }

    /// Whether the app has become faster or fails less. A gain in time must be so many standard `deviations`.
    pub fn is_better_than(&self, before: &Self, deviations: f64) -> bool {
        let ((time, variance), (earlier_time, earlier_variance)) = (self.log_time, before.log_time);
        let is_faster = self.is_far_faster_than(before)
            || earlier_time - time > (deviations * (variance + earlier_variance).sqrt()).max(MIN_GAIN);
        let is_faster = is_faster && self.failed_share <= before.failed_share + 0.1;
        let (successes, earlier) = (1.0 - self.failed_share, 1.0 - before.failed_share);
        let fails_less = before.is_failing
            && (self.failed_share * (1.0 + 2.0 * self.noise(before)) < before.failed_share
                || successes > earlier * (1.0 + 2.0 * self.noise(before)) + 0.05);
        self.responses > 0.0 && (is_faster || fails_less)
    }

    pub fn is_far_faster_than(&self, before: &Self) -> bool {
        (before.is_stalled || before.responses >= 20.0) && self.responses > 2.0 && 2.0 * self.median < before.median
    }

    /// The median of a stalled app is only a lower bound, so no later one is known to be higher.
    pub fn is_slower_than(&self, before: &Self) -> bool {
        !before.is_stalled && self.median > before.median * (1.0 + self.noise(before))
    }

    /// Whether an app that could not keep up now gets more done.
    ///
    /// With no slots to wait for, an app that takes as long as before serves more only because more has arrived.
    pub fn serves_more_than(&self, before: &Self, has_slots: bool) -> bool {
        let is_from_pods =
            has_slots || (self.answered_median - before.answered_median).abs() > MIN_GAIN * self.answered_median;
        is_from_pods
            && before.is_behind
            && self.responses > 2.0
            && self.throughput > before.throughput * (1.0 + self.noise(before))
    }

    /// The relative difference that two measurements may show by chance.
    fn noise(&self, other: &Self) -> f64 {
        (2.0 * (1.0 / self.responses.max(1.0) + 1.0 / other.responses.max(1.0)).sqrt()).clamp(0.15, 0.5)
    }
}

fn log_time(times: &Distribution) -> (f64, f64) {
    let count = times.count() as f64;
    if count == 0.0 {
        return (0.0, f64::INFINITY);
    }
    let logs = || times.buckets.iter().map(|it| (f64::from(it.ms).max(1e-3).ln(), f64::from(it.count) / count));
    let mean: f64 = logs().map(|(log, share)| log * share).sum();
    let variance: f64 = logs().map(|(log, share)| (log - mean).powi(2) * share).sum();
    // A few responses may be alike by chance.
    (mean, (variance + 1.0 / count) / count)
}
