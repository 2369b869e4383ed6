//! Joins the overlapping parts of a recording into a trace that `ebb plugin simulate` reads.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use ebb_policy::Recording;
use jiff::Timestamp;

/// By revision.
#[derive(Default)]
pub struct Traffic(BTreeMap<String, Series>);

#[derive(Default)]
struct Series {
    /// The latest second that has been taken in: in the controller's count, and since the Unix epoch.
    latest: Option<(u64, u64)>,
    /// By the second since the Unix epoch.
    requests: BTreeMap<u64, u64>,
    request_seconds: f64,
}

impl Traffic {
    pub fn add(&mut self, revision: &str, part: &Recording) {
        let (series, now) = (self.0.entry(revision.into()).or_default(), part.now_ms / 1000);
        // Another controller counts its seconds from another start.
        let is_same_count =
            |&(second, time): &(u64, u64)| second <= part.second && (time + part.second - second).abs_diff(now) < 5;
        let (second, time) = series.latest.filter(is_same_count).unwrap_or((part.second, now - 1));
        let fresh = part.second - second;
        for (age, sample) in (0..fresh).zip(part.traffic.iter().rev()) {
            series.request_seconds += f64::from(sample.concurrency);
            if sample.requests >= 0.5 {
                series.requests.insert(time + fresh - age, sample.requests.round() as u64);
            }
        }
        series.latest = Some((part.second, time + fresh));
    }

    pub fn requests(&self) -> u64 {
        self.0.values().flat_map(|series| series.requests.values()).sum()
    }

    /// Every request of a revision takes the average time, by Little's law.
    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        writeln!(file, "revision,timestamp,requests,duration_ms")?;
        for (revision, series) in &self.0 {
            let duration_ms = (1000.0 * series.request_seconds / series.requests.values().sum::<u64>() as f64).max(1.0);
            for (second, requests) in &series.requests {
                let time = Timestamp::from_second(second.cast_signed()).map_err(io::Error::other)?;
                writeln!(file, "{revision},{time},{requests},{duration_ms:.0}")?;
            }
        }
        file.flush()
    }
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::autoscaler::Sample;

    use super::*;

    #[test]
    fn each_second_counts_once_and_a_new_controller_goes_on() {
        let mut traffic = Traffic::default();
        for (now_ms, second, requests) in [
            (10_900, 7, &[9.0][..]),
            (13_100, 9, &[9.0, 2.0, 0.0]),
            (13_900, 9, &[2.0, 0.0]),
            (30_000, 1, &[]),
            (32_000, 2, &[4.0]),
        ] {
            let samples = requests.iter().map(|&requests| Sample { requests, concurrency: requests / 4.0 });
            traffic.add("app", &Recording { now_ms, second, traffic: samples.collect(), call: None });
        }
        let mut file = Vec::new();
        traffic.write(&mut file).unwrap();
        let rows = "app,1970-01-01T00:00:10Z,2,250\napp,1970-01-01T00:00:30Z,4,250\n";
        assert_eq!(String::from_utf8(file).unwrap(), format!("revision,timestamp,requests,duration_ms\n{rows}"));
    }
}
