//! Adds the proxies' reports up to one sample a second for each revision.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    iter::repeat_n,
};

use ebb_kube::Key;
use ebb_link::proxy::{Demand, Load};
use ebb_sandbox::autoscaler::{MAX_HISTORY_SECONDS, Sample};
use jiff::{SignedDuration, Timestamp};

use crate::sessions::SessionId;

const NO_LOAD: Sample = Sample { concurrency: 0.0, requests: 0.0 };

/// For this many seconds, a proxy's last report is used again if the next is late.
const MAX_LATE_SECONDS: u32 = 3;

/// After a longer gap, a response may come from another Revision of the same name.
const MAX_ANSWER_GAP: SignedDuration = SignedDuration::from_millis(1500);

/// A revision is failing if this share of its requests failed in one of these last spans of seconds.
const FAILING_SHARE: f32 = 0.1;
const FAILURE_WINDOWS: [u32; 2] = [5, 60];

#[derive(Clone, Default)]
pub struct ObservedLoad {
    pub history: Vec<Sample>,
    /// The number of the last second in `history`, counted from the first report.
    pub second: u64,
    pub in_flight: u32,
    pub queued: u32,
    /// Whether a request arrived in the time that some proxy's latest report covers.
    pub has_arrivals: bool,
    /// The ids of the instances that have a request.
    pub busy: HashSet<String>,
}

#[derive(Default)]
pub struct Loads {
    sources: HashMap<SessionId, Source>,
    histories: HashMap<Key, History>,
    /// When a proxy last reported a response, for as long as the revision has a history.
    answers: HashMap<Key, Timestamp>,
    /// Recent reports of failed requests, each with its second.
    failures: HashMap<Key, VecDeque<(u64, u32)>>,
    /// Seconds since the first report.
    now: u64,
}

/// One proxy's reports.
#[derive(Default)]
struct Source {
    latest: HashMap<Key, Load>,
    /// The sum of the `reports` that came since the last tick.
    sums: HashMap<Key, Sample>,
    reports: u32,
    /// The ticks since the last report.
    late_seconds: u32,
}

/// Ends with the latest second that had load.
#[derive(Default)]
struct History {
    samples: VecDeque<Sample>,
    end: u64,
}

fn key_of(demand: &Demand) -> Key {
    Key::new(&demand.namespace, &demand.revision)
}

fn has_no_load(sample: &Sample) -> bool {
    sample.concurrency == 0.0 && sample.requests == 0.0
}

fn add(sums: &mut HashMap<Key, Sample>, key: Key, concurrency: f32, requests: f32) {
    let sum = sums.entry(key).or_insert(NO_LOAD);
    sum.concurrency += concurrency;
    sum.requests += requests;
}

impl Loads {
    /// Returns the revisions that have answered, and had not in the seconds before.
    pub fn report(&mut self, session: SessionId, loads: Vec<Load>) -> Vec<Key> {
        let (now, mut answering) = (Timestamp::now(), Vec::new());
        for key in loads.iter().filter(|load| load.answered > 0).map(|load| key_of(&load.now)) {
            let last = self.answers.insert(key.clone(), now);
            answering.extend(last.is_none_or(|last| now.duration_since(last) > MAX_ANSWER_GAP).then_some(key));
        }
        for load in loads.iter().filter(|load| load.failed > 0) {
            self.failures.entry(key_of(&load.now)).or_default().push_back((self.now, load.failed));
        }
        let source = self.sources.entry(session).or_default();
        loads.iter().for_each(|load| add(&mut source.sums, key_of(&load.now), load.concurrency, load.requests));
        source.latest = loads.into_iter().map(|load| (key_of(&load.now), load)).collect();
        (source.reports, source.late_seconds) = (source.reports + 1, 0);
        answering
    }

    pub fn last_answer(&self, key: &Key) -> Option<Timestamp> {
        self.answers.get(key).copied()
    }

    pub fn is_failing(&self, key: &Key) -> bool {
        let Some(failures) = self.failures.get(key) else { return false };
        FAILURE_WINDOWS.into_iter().any(|seconds| {
            let recent = failures.iter().filter(|(second, _)| self.now - second <= seconds.into());
            let failed: f32 = recent.map(|(_, count)| *count as f32).sum();
            let requests: f32 = self.observe(key, seconds).history.iter().map(|sample| sample.requests).sum();
            failed > 0.0 && failed >= FAILING_SHARE * requests
        })
    }

    /// Returns the revision.
    pub fn set_demand(&mut self, session: SessionId, demand: Demand) -> Key {
        let key = key_of(&demand);
        let source =
            self.sources.entry(session).or_insert(Source { late_seconds: MAX_LATE_SECONDS + 1, ..Source::default() });
        source.latest.entry(key.clone()).or_default().now = demand;
        key
    }

    pub fn remove_source(&mut self, session: SessionId) {
        self.sources.remove(&session);
    }

    pub fn is_reporting(&self, session: SessionId) -> bool {
        self.sources.get(&session).is_some_and(|source| source.late_seconds <= MAX_LATE_SECONDS)
    }

    /// Ends a second. Returns the revisions that had load in it and none in the one before.
    pub fn tick(&mut self) -> Vec<Key> {
        if self.now == 0 && self.sources.is_empty() {
            return Vec::new();
        }
        self.now += 1;
        let mut totals = HashMap::new();
        for source in self.sources.values_mut() {
            let reports = std::mem::take(&mut source.reports) as f32;
            for (key, sum) in source.sums.drain() {
                add(&mut totals, key, sum.concurrency / reports, sum.requests / reports);
            }
            source.late_seconds += u32::from(reports == 0.0);
            for (key, load) in source.latest.iter().filter(|_| (1..=MAX_LATE_SECONDS).contains(&source.late_seconds)) {
                add(&mut totals, key.clone(), load.concurrency, load.requests);
            }
        }

        let longest = MAX_HISTORY_SECONDS as usize;
        self.histories.retain(|_, history| self.now - history.end <= longest as u64);
        let mut newly_active = Vec::new();
        for (key, sample) in totals {
            let History { samples, end } = self.histories.entry(key.clone()).or_default();
            let gap = if samples.is_empty() { None } else { Some((self.now - *end - 1) as usize) };
            samples.extend(repeat_n(NO_LOAD, gap.unwrap_or(0)).chain([sample]));
            samples.drain(..samples.len().saturating_sub(longest));
            *end = self.now;
            newly_active.extend((gap != Some(0)).then_some(key));
        }
        self.answers.retain(|key, _| self.histories.contains_key(key));
        self.failures.retain(|_, failures| {
            failures.retain(|(second, _)| self.now - second <= FAILURE_WINDOWS[1].into());
            !failures.is_empty()
        });
        newly_active
    }

    pub fn inherit<'a>(&mut self, key: &Key, others: impl Iterator<Item = &'a Key>, share: f32) {
        let histories: Vec<_> = others.map(|other| self.observe(other, MAX_HISTORY_SECONDS).history).collect();
        let own = self.observe(key, MAX_HISTORY_SECONDS).history.into_iter().enumerate();
        let samples = own.map(|(second, own)| {
            let part = |of: fn(&Sample) -> f32| {
                of(&own).max(share * histories.iter().map(|history| of(&history[second])).sum::<f32>())
            };
            Sample { concurrency: part(|sample| sample.concurrency), requests: part(|sample| sample.requests) }
        });
        let mut samples: VecDeque<_> = samples.skip_while(has_no_load).collect();
        let quiet = samples.iter().rev().take_while(|sample| has_no_load(sample)).count();
        samples.truncate(samples.len() - quiet);
        self.histories.insert(key.clone(), History { samples, end: self.now - quiet as u64 });
    }

    pub fn observe(&self, key: &Key, seconds: u32) -> ObservedLoad {
        let sample = |age: u64| {
            let history = self.histories.get(key)?;
            history.samples.iter().nth_back(age.checked_sub(self.now - history.end)? as usize).copied()
        };
        let history = (0..self.now.min(seconds.into())).rev().map(|age| sample(age).unwrap_or(NO_LOAD)).collect();
        let mut observed = ObservedLoad { history, second: self.now, ..ObservedLoad::default() };
        for load in self.sources.values().filter_map(|source| source.latest.get(key)) {
            observed.in_flight = observed.in_flight.saturating_add(load.now.in_flight);
            observed.queued = observed.queued.saturating_add(load.now.queued);
            observed.has_arrivals |= load.requests > 0.0;
            observed.busy.extend(load.busy.iter().cloned());
        }
        observed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(concurrency: f32) -> Vec<Load> {
        let now = Demand { namespace: "team".into(), revision: "app".into(), in_flight: 1, queued: 0 };
        vec![Load { now, concurrency, ..Load::default() }]
    }

    fn history(loads: &Loads) -> Vec<f32> {
        loads.observe(&Key::new("team", "app"), 60).history.iter().map(|sample| sample.concurrency).collect()
    }

    #[test]
    fn proxies_add_up_and_jitter_neither_doubles_nor_drops_a_second() {
        let mut loads = Loads::default();
        loads.tick();
        for reports in [&[(1, 4.0), (2, 1.0)][..], &[(2, 1.0)], &[(1, 4.0), (1, 6.0), (2, 1.0)]] {
            reports.iter().for_each(|&(session, level)| drop(loads.report(session, load(level))));
            loads.tick();
        }
        assert_eq!(history(&loads), [5.0, 5.0, 6.0]);
        assert_eq!(loads.observe(&Key::new("team", "app"), 0).in_flight, 2);

        (0..=MAX_LATE_SECONDS).for_each(|_| drop(loads.tick()));
        assert_eq!(history(&loads)[3..], [7.0, 7.0, 7.0, 0.0]);
        assert!(!loads.is_reporting(1));
    }

    #[test]
    fn new_revision_inherits_its_share_of_the_history_and_continues_it() {
        let (mut loads, successor) = (Loads::default(), Key::new("team", "successor"));
        for report in [vec![], load(4.0), load(8.0), vec![]] {
            loads.report(1, report);
            loads.tick();
        }
        (0..2).for_each(|_| loads.inherit(&successor, [Key::new("team", "app")].iter(), 0.5));
        loads.report(
            1,
            vec![Load {
                now: Demand { revision: "successor".into(), ..load(0.0).remove(0).now },
                ..load(3.0).remove(0)
            }],
        );
        loads.tick();
        let history = loads.observe(&successor, 60).history;
        assert_eq!(Vec::from_iter(history.iter().map(|sample| sample.concurrency)), [0.0, 2.0, 4.0, 0.0, 3.0]);
    }

    #[test]
    fn revision_is_failing_soon_after_it_breaks_and_not_for_rare_failures() {
        let mut loads = Loads::default();
        let states = [(120, 5), (2, 33), (60, 33), (10, 0), (60, 0)].map(|(seconds, failed)| {
            for _ in 0..seconds {
                loads.report(1, vec![Load { requests: 100.0, failed, ..load(1.0).remove(0) }]);
                loads.tick();
            }
            loads.is_failing(&Key::new("team", "app"))
        });
        assert_eq!(states, [false, true, true, true, false]);
        assert!(loads.failures.is_empty());
    }

    #[test]
    fn quiet_seconds_are_zeros_and_load_after_them_is_new_activity() {
        let mut loads = Loads::default();
        let newly_active = [vec![], load(2.0), load(3.0), vec![], load(1.0), vec![]].map(|report| {
            loads.report(1, report);
            loads.tick().len()
        });
        assert_eq!(newly_active, [0, 1, 0, 0, 1, 0]);
        assert_eq!(history(&loads), [0.0, 2.0, 3.0, 0.0, 1.0, 0.0]);
    }
}
