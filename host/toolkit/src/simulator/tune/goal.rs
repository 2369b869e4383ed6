//! What a search must keep to, and what it makes as small as it can.

use std::{fmt, time::Duration};

use crate::simulator::{
    target::Target,
    units::{format_ms, grouped},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    /// Pod-seconds, and a share of those in standby.
    Cost,
    /// The milliseconds that this percentage of the requests do not exceed.
    Latency(f64),
    ColdStarts,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub measure: Measure,
    pub limit: Limit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Time(u64),
    Count(f64),
    PercentOfRequests(f64),
}

impl Measure {
    pub fn parse(text: &str) -> Result<Self, String> {
        match (text, Target::parse(&format!("{text}=1s"))) {
            ("cost" | "pod-seconds", _) => Ok(Self::Cost),
            ("cold-starts", _) => Ok(Self::ColdStarts),
            ("failed", _) => Ok(Self::Failed),
            (_, Ok(target)) => Ok(Self::Latency(target.percent)),
            _ => Err(format!("{text:?} is not cost, cold-starts, failed, or a percentile from p1 to p99.99")),
        }
    }

    /// A value with its unit. A count has a fraction if it is the mean of several draws.
    pub fn spell(self, value: f64) -> String {
        match self {
            // Rounded up, so that a miss does not look like the limit.
            Self::Latency(_) => format_ms(value.ceil()),
            Self::ColdStarts | Self::Failed if value.fract() != 0.0 && value < 1000.0 => format!("{value:.1}"),
            _ => grouped(value.round() as u64),
        }
    }
}

impl Goal {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("it must be like p95=2s, cold-starts=10 or failed=0.1%")?;
        let measure = Measure::parse(name)?;
        let count = value.parse::<u64>().ok().map(|count| Limit::Count(count as f64));
        let percent = value.strip_suffix('%').and_then(|number| number.parse().ok());
        let percent = percent.filter(|percent| (0.0..=100.0).contains(percent)).map(Limit::PercentOfRequests);
        let (limit, expected) = match measure {
            Measure::Latency(_) => return Ok(Self { measure, limit: Limit::Time(Target::parse(text)?.time) }),
            Measure::Cost => (count, "a whole number of pod-seconds"),
            _ => (count.or(percent), "a whole number, or a share of the requests such as 0.1%"),
        };
        Ok(Self { measure, limit: limit.ok_or(format!("the limit of {name} must be {expected}"))? })
    }

    /// The highest value of the measure that meets the goal.
    pub fn most(&self, requests: f64) -> f64 {
        match self.limit {
            Limit::Time(time) => time as f64 / 1000.0,
            Limit::Count(count) => count,
            Limit::PercentOfRequests(percent) => (requests * percent / 100.0 + 1e-9).floor(),
        }
    }

    /// Gives `share` of a count to the first part of the trace, and the rest to the second.
    pub fn share_out(self, share: f64) -> [Self; 2] {
        let Limit::Count(count) = self.limit else { return [self; 2] };
        let first = (count * share).round();
        [first, count - first].map(|count| Self { limit: Limit::Count(count), ..self })
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cost => write!(formatter, "cost"),
            Self::Latency(percent) => write!(formatter, "p{percent}"),
            Self::ColdStarts => write!(formatter, "cold-starts"),
            Self::Failed => write!(formatter, "failed"),
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.limit {
            Limit::Time(time) => write!(formatter, "{}={:?}", self.measure, Duration::from_micros(time)),
            Limit::Count(count) => write!(formatter, "{}={count}", self.measure),
            Limit::PercentOfRequests(percent) => write!(formatter, "{}={percent}%", self.measure),
        }
    }
}
