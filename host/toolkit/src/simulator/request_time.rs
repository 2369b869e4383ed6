//! How long requests take on an idle pod: all the same, or at random with some given percentiles.

use std::{
    f64::consts::{SQRT_2, TAU},
    fmt,
    time::Duration,
};

use fastrand::Rng;

use super::{
    target::Target,
    units::{MINUTE, micros, parse_duration},
};

const LONGEST: u64 = 60 * MINUTE;

#[derive(Clone)]
pub enum RequestTime {
    Fixed(Duration),
    /// Two or more, in order. The distribution is the log-normal one through each pair of neighbours.
    Percentiles(Vec<Point>),
}

#[derive(Clone, Copy)]
pub struct Point {
    given: Target,
    /// Where the standard normal distribution has that percentile.
    score: f64,
}

impl RequestTime {
    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.contains('=') {
            let time = parse_duration(text).filter(|time| micros(*time) <= LONGEST).map(Self::Fixed);
            let forms = "it must be a duration of up to 1h, such as 250ms, or percentiles, such as p50=200ms,p95=1s";
            return time.ok_or(forms.into());
        }
        let mut given = text.split(',').map(Target::parse).collect::<Result<Vec<_>, _>>()?;
        given.sort_by(|one, other| one.percent.total_cmp(&other.percent));
        if given.len() < 2 {
            return Err("it needs two percentiles or more, such as p50=200ms,p95=1s".into());
        }
        for &[lower, higher] in given.array_windows() {
            if lower.percent == higher.percent {
                return Err(format!("p{} is given twice", lower.percent));
            } else if lower.time > higher.time {
                return Err(format!("{higher} cannot be shorter than {lower}"));
            }
        }
        let point = |given: Target| Point { given, score: normal_score(given.percent) };
        Ok(Self::Percentiles(given.into_iter().map(point).collect()))
    }

    /// The functions are `libm`'s, whose results are the same on every machine.
    pub fn draw(&self, random: &mut Rng) -> u64 {
        let points = match self {
            Self::Fixed(time) => return micros(*time),
            Self::Percentiles(points) => points,
        };
        // The Box-Muller transform.
        let score = (-2.0 * libm::log(1.0 - random.f64())).sqrt() * libm::cos(TAU * random.f64());
        let next = points.partition_point(|point| point.score < score).clamp(1, points.len() - 1);
        let (lower, higher) = (points[next - 1], points[next]);
        let (time, ratio) = (lower.given.time as f64, higher.given.time as f64 / lower.given.time as f64);
        ((time * libm::pow(ratio, (score - lower.score) / (higher.score - lower.score))).round() as u64).min(LONGEST)
    }
}

impl fmt::Display for RequestTime {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(time) => write!(formatter, "{time:?}"),
            Self::Percentiles(points) => {
                let given = Vec::from_iter(points.iter().map(|point| point.given.to_string()));
                write!(formatter, "a random time with {}", given.join(", "))
            }
        }
    }
}

/// The inverse of the standard normal distribution, by bisection.
fn normal_score(percent: f64) -> f64 {
    let is_above = |score: f64| 50.0 * libm::erfc(-score / SQRT_2) > percent;
    (0..50).fold(0.0, |score, step| score + if is_above(score) { -4.0 } else { 4.0 } / (1_u64 << step) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentiles_ms<const N: usize>(text: &str, percents: [usize; N]) -> [f64; N] {
        let (time, mut random) = (RequestTime::parse(text).unwrap(), Rng::with_seed(1));
        let mut times = Vec::from_iter((0..100_000).map(|_| time.draw(&mut random)));
        percents.map(|percent| *times.select_nth_unstable(percent * 1000).1 as f64 / 1000.0)
    }

    fn assert_near<const N: usize>(found: [f64; N], expected: [f64; N]) {
        assert!(found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 0.05), "{found:?}");
    }

    #[test]
    fn every_given_percentile_holds() {
        assert_near(percentiles_ms("p99=3s,p50=100ms,p90=150ms", [50, 90, 99]), [100.0, 150.0, 3000.0]);
        assert_eq!(percentiles_ms("p50=1s,p99=1s", [1, 99]), [1000.0; 2]);
    }

    #[test]
    fn two_percentiles_give_a_log_normal_distribution() {
        // p5 mirrors p95, and p99 is 2.326 / 1.645 as many doublings from the median.
        assert_near(percentiles_ms("p50=200ms,p95=800ms", [5, 99]), [50.0, 1420.0]);
    }
}
