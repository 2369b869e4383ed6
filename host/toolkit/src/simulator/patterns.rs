//! Made-up traffic, for when there is no trace.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::{
    trace::{Revision, Trace},
    units::MINUTE,
};

const FLEET_SIZE: usize = 24;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Pattern {
    /// Ten requests a second
    Steady,
    /// One slow swell from none to 30 requests a second and back
    Wave,
    /// Silence, and about twice an hour a few minutes of 100 requests a second
    Bursts,
    /// A few requests every ten minutes
    Timer,
    /// A request about every five minutes, at random
    Sparse,
    /// 24 revisions with light traffic of all those kinds
    Fleet,
}

pub fn generate(pattern: Pattern, length: u64, seed: u64) -> Trace {
    let mut generator = Generator { random: Rng::with_seed(seed), minutes: length.div_ceil(MINUTE) };
    let rates = match pattern {
        Pattern::Steady => vec![("steady".into(), generator.steady(600.0))],
        Pattern::Wave => vec![("wave".into(), generator.wave(1800.0))],
        Pattern::Bursts => vec![("bursts".into(), generator.bursts(6000.0))],
        Pattern::Timer => vec![("timer".into(), generator.timer(10))],
        Pattern::Sparse => vec![("sparse".into(), generator.steady(0.2))],
        Pattern::Fleet => (0..FLEET_SIZE).map(|index| generator.fleet_member(index)).collect(),
    };
    let revisions = rates.into_iter().map(|(name, counts)| Revision::by_minute(name, counts));
    Trace::new(None, generator.minutes * MINUTE, revisions.collect())
}

/// Each shape is a count for each minute. Rates are requests a minute.
struct Generator {
    random: Rng,
    minutes: u64,
}

impl Generator {
    fn fleet_member(&mut self, index: usize) -> (String, Vec<u32>) {
        let (kind, size) = (index % 6, index / 6);
        let (name, counts) = match kind {
            0 => ("steady", self.steady([1.0, 3.0, 10.0, 100.0][size])),
            1 => ("wave", self.wave([1.0, 4.0, 20.0, 200.0][size])),
            2 => ("bursts", self.bursts([2.0, 10.0, 50.0, 300.0][size])),
            3 => ("sparse", self.steady([0.005, 0.02, 0.05, 0.2][size])),
            4 => ("timer", self.timer([1, 2, 5, 5][size])),
            _ => ("slow-timer", self.timer([10, 15, 30, 60][size])),
        };
        (format!("{name}-{}", size + 1), counts)
    }

    fn steady(&mut self, rate: f64) -> Vec<u32> {
        (0..self.minutes).map(|_| self.poisson(rate)).collect()
    }

    fn wave(&mut self, peak: f64) -> Vec<u32> {
        let minutes = self.minutes as f64;
        (0..self.minutes)
            .map(|minute| self.poisson(peak * (1.0 - (TAU * minute as f64 / minutes).cos()) / 2.0))
            .collect()
    }

    /// Begins with a burst, so that a short pattern is not empty.
    fn bursts(&mut self, rate: f64) -> Vec<u32> {
        let (minutes, mut is_on) = (self.minutes, true);
        let count = |_| {
            let count = if is_on { self.poisson(rate) } else { 0 };
            is_on ^= self.random.u32(..if is_on { 2 } else { 28 }) == 0;
            count
        };
        (0..minutes).map(count).collect()
    }

    fn timer(&mut self, period: u64) -> Vec<u32> {
        let (phase, requests) = (self.random.u64(..period), self.random.u32(1..=4));
        (0..self.minutes).map(|minute| if minute % period == phase { requests } else { 0 }).collect()
    }

    /// How many exponential gaps fit into the mean.
    fn poisson(&mut self, mean: f64) -> u32 {
        let mut left = mean;
        let fits = |_: &u32| {
            left += (1.0 - self.random.f64()).ln();
            left > 0.0
        };
        (0..).take_while(fits).count() as u32
    }
}
