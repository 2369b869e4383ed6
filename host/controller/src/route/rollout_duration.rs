//! Moves the traffic that follows a Configuration to its new Revision evenly, over its `rollout-duration`.
//!
//! The shares are a function of the time since a rollout began, so a restart of the controller loses nothing.

use std::{collections::BTreeMap, time::Duration};

use ebb_api::{Entries, rollout::IN_PROGRESS, serving::TrafficTarget, status::Condition};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// In the Route's status.
const ROLLOUTS: &str = "ebb.dev/rollouts";

/// The rollouts under way, by Configuration.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TimedRollouts(BTreeMap<String, Rollout>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rollout {
    to: String,
    /// The earlier Revisions with their percents at the start, the oldest first.
    from: Vec<(String, i64)>,
    began: Timestamp,
    seconds: u64,
}

pub struct RolloutInputs<'a> {
    pub spec: &'a [TrafficTarget],
    /// The traffic in the status.
    pub served: &'a [TrafficTarget],
    /// `None` for a Revision that does not exist, or has failed its trial.
    pub configuration_of: &'a dyn Fn(&str) -> Option<String>,
    pub duration: Duration,
    pub now: Timestamp,
}

impl Rollout {
    /// The percents that the earlier Revisions still have. The latest of them loses traffic first.
    fn remaining(&self, RolloutInputs { now, configuration_of, .. }: &RolloutInputs) -> Vec<(String, i64)> {
        let seconds = now.duration_since(self.began).as_secs().max(0);
        let mut moved = (99 * seconds).checked_div(self.seconds.cast_signed()).map_or(100, |moved| 1 + moved);
        let mut remaining = self.from.clone();
        remaining.retain(|(revision, _)| *revision != self.to && configuration_of(revision).is_some());
        for (_, percent) in remaining.iter_mut().rev() {
            let taken = moved.min(*percent);
            (moved, *percent) = (moved - taken, *percent - taken);
        }
        remaining.retain(|(_, percent)| *percent > 0);
        remaining
    }
}

impl TimedRollouts {
    pub fn read(annotations: &Entries) -> Self {
        annotations.get(ROLLOUTS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn write(&self, annotations: &mut Entries) {
        match self.0.is_empty() {
            true => annotations.remove(ROLLOUTS),
            false => annotations.insert(ROLLOUTS.into(), serde_json::json!(self).to_string()),
        };
    }

    /// Present while any rollout is under way.
    pub fn condition(&self) -> Option<Condition> {
        let message =
            |rollout: &Rollout| format!("Traffic is moving to Revision {:?}, by rollout-duration.", rollout.to);
        self.0.values().next().map(|rollout| Condition::waiting(IN_PROGRESS, message(rollout)))
    }

    /// The traffic to serve now. `resolved` has the spec's targets, each with its Revision. A tag moves at once.
    pub fn advance(&self, resolved: Vec<TrafficTarget>, inputs: &RolloutInputs) -> (Vec<TrafficTarget>, Self) {
        let (mut traffic, mut next) = (Vec::new(), Self::default());
        for (asked, mut newest) in inputs.spec.iter().zip(resolved) {
            let whole = newest.percent.unwrap_or(0);
            if let Some((configuration, to)) = asked.configuration().zip(newest.revision())
                && let Some(rollout) = self.rollout_to(configuration, to, inputs)
            {
                let parts = rollout.remaining(inputs).into_iter().map(|(name, share)| (name, whole * share / 100));
                for (revision, percent) in parts.filter(|(_, percent)| *percent > 0) {
                    newest.percent = newest.percent.map(|rest| rest - percent);
                    let (revision_name, percent) = (Some(revision), Some(percent));
                    traffic.push(TrafficTarget { revision_name, percent, tag: None, ..newest.clone() });
                    next.0.insert(configuration.into(), rollout.clone());
                }
            }
            traffic.push(newest);
        }
        (traffic, next)
    }

    fn rollout_to(&self, configuration: &str, to: &str, inputs: &RolloutInputs) -> Option<Rollout> {
        let seconds = inputs.duration.as_secs();
        let from = match self.0.get(configuration) {
            Some(current) if current.to == to && current.seconds == seconds => return Some(current.clone()),
            // A newer Revision or another duration continues from the present shares.
            Some(replaced) => {
                let mut from = replaced.remaining(inputs);
                from.push((replaced.to.clone(), 100 - from.iter().map(|(_, percent)| percent).sum::<i64>()));
                from
            }
            None => {
                let following =
                    |target: &&TrafficTarget| target.latest_revision == Some(true) && target.percent > Some(0);
                let mut served = inputs.served.iter().filter(following).filter_map(TrafficTarget::revision);
                let last = served.find(|name| (inputs.configuration_of)(name).is_some_and(|of| of == configuration))?;
                vec![(last.into(), 100)]
            }
        };
        Some(Rollout { to: to.into(), from, began: inputs.now, seconds })
    }
}

/// How often to move: by a percent, and at most once a second.
pub fn step_interval(duration: Duration) -> Duration {
    Duration::from_secs(1).max(duration / 100)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// A Route whose targets follow the Configuration `app`, except the first, which is pinned to `app-0`.
    #[derive(Default)]
    struct Simulation {
        percents: Vec<i64>,
        duration: u64,
        served: Vec<TrafficTarget>,
        annotations: Entries,
    }

    impl Simulation {
        fn at(&mut self, second: i64, latest: u32) -> Vec<(String, i64)> {
            let target = |(index, percent): (usize, &i64)| TrafficTarget {
                tag: Some(format!("tag-{index}")),
                revision_name: Some(format!("app-{}", if index == 0 { 0 } else { latest })),
                configuration_name: (index > 0).then(|| "app".into()),
                latest_revision: Some(index > 0),
                percent: Some(*percent),
                url: None,
            };
            let spec: Vec<_> = self.percents.iter().enumerate().map(target).collect();
            let inputs = RolloutInputs {
                spec: &spec,
                served: &self.served,
                configuration_of: &|_| Some("app".into()),
                duration: Duration::from_secs(self.duration),
                now: Timestamp::from_second(second).unwrap(),
            };
            let (traffic, next) = TimedRollouts::read(&self.annotations).advance(spec.clone(), &inputs);
            next.write(&mut self.annotations);
            self.served = traffic;
            self.served.iter().map(|one| (one.revision().unwrap().into(), one.percent.unwrap())).skip(1).collect()
        }
    }

    #[test]
    fn traffic_moves_evenly_and_a_newer_revision_replaces_the_one_before_it_first() {
        let mut route = Simulation { percents: vec![0, 100], duration: 99, ..Simulation::default() };
        for (second, latest, expected) in [
            (0, 1, &[(1, 100)][..]),
            (10, 2, &[(1, 99), (2, 1)]),
            (39, 2, &[(1, 70), (2, 30)]),
            (39, 3, &[(1, 70), (2, 29), (3, 1)]),
            (78, 3, &[(1, 60), (3, 40)]),
            (78, 1, &[(3, 39), (1, 61)]),
            (117, 1, &[(1, 100)]),
        ] {
            let expected: Vec<_> =
                expected.iter().map(|(number, percent)| (format!("app-{number}"), *percent)).collect();
            assert_eq!(route.at(second, latest), expected, "at {second}");
        }
        assert_eq!(route.annotations, Entries::new());
    }

    #[test]
    fn longer_duration_sends_no_traffic_back() {
        let mut route = Simulation { percents: vec![0, 100], duration: 99, ..Simulation::default() };
        let shares =
            [(0, 1, 99), (0, 2, 99), (59, 2, 99), (59, 2, 990), (159, 2, 990)].map(|(second, latest, duration)| {
                route.duration = duration;
                route.at(second, latest).pop().unwrap().1
            });
        assert_eq!(shares, [100, 1, 60, 61, 71]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn shares_add_up_and_settle(
            mut cuts in vec(0..=100_i64, 1..5),
            duration in 0..300_u64,
            changes in vec((0..100_i64, 1..5_u32), 1..20),
        ) {
            cuts.extend([0, 100]);
            cuts.sort();
            let percents: Vec<_> = cuts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let (mut route, mut now) = (Simulation { percents: percents.clone(), duration, ..Simulation::default() }, 0);
            for &(pause, latest) in &changes {
                now += pause;
                let shares = route.at(now, latest);
                prop_assert_eq!(&route.at(now, latest), &shares, "asking again changes nothing");
                prop_assert_eq!(shares.iter().map(|(_, percent)| percent).sum::<i64>(), 100 - percents[0]);
                prop_assert!(shares.iter().all(|(_, percent)| *percent >= 0), "{shares:?}");
                let tagged: Vec<_> = route.served[1..].iter().filter(|target| target.tag.is_some()).collect();
                prop_assert_eq!(tagged.len(), percents.len() - 1);
                let name = format!("app-{latest}");
                prop_assert!(tagged.iter().all(|target| target.revision() == Some(&name)), "{tagged:?}");
            }
            let settled = route.at(now + duration.cast_signed(), changes[changes.len() - 1].1);
            prop_assert_eq!(settled.iter().map(|(_, percent)| *percent).collect::<Vec<_>>(), &percents[1..]);
            prop_assert!(route.annotations.is_empty());
        }
    }
}
