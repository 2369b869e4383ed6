//! Stands in for a metrics endpoint, with results that are given on the command line.

use anyhow::Context;
use ebb_sandbox::autoscaler::Query;

use super::units::{micros, parse_duration};

/// Each result holds from its time until the next.
#[derive(Clone)]
pub struct Steps {
    /// For every query if absent.
    query: Option<String>,
    steps: Vec<(u64, Option<f64>)>,
}

impl Steps {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (query, steps) = text.rsplit_once(':').map_or((None, text), |(query, steps)| (Some(query.into()), steps));
        let step = |step: &str| {
            let (time, value) = step.trim().split_once('=')?;
            let value = if value == "absent" {
                None
            } else {
                Some(value.parse().ok().filter(|value: &f64| value.is_finite())?)
            };
            Some((micros(parse_duration(time)?), value))
        };
        let steps = steps
            .split(',')
            .map(|text| step(text).ok_or_else(|| format!("{text:?} must be like 10m=250 or 10m=absent")));
        let mut steps = steps.collect::<Result<Vec<_>, _>>()?;
        steps.sort_by_key(|(time, _)| *time);
        Ok(Self { query, steps })
    }

    /// The index of the first step after `now`.
    fn next(&self, now: u64) -> usize {
        self.steps.partition_point(|(time, _)| *time <= now)
    }
}

pub fn results(given: &[Steps], queries: &[Query], now: u64) -> anyhow::Result<Vec<(String, f64)>> {
    let mut results = Vec::new();
    for Query { name, .. } in queries {
        let find = |query: Option<&String>| given.iter().rfind(|steps| steps.query.as_ref() == query);
        let steps = find(Some(name)).or_else(|| find(None)).with_context(|| {
            format!(
                "it needs the results of its query {name:?}; give them with --metric, such as --metric 0s=0,10m=250"
            )
        })?;
        let value = steps.steps[..steps.next(now)].last().and_then(|(_, value)| *value);
        results.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(results)
}

pub fn next_change(given: &[Steps], now: u64) -> Option<u64> {
    given.iter().filter_map(|steps| steps.steps.get(steps.next(now))).map(|(time, _)| *time).min()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn steps_are_in_order_and_finite(
            text in "(é:)?((0s|10m|1h|9999999999h|-1s)=(0|250|absent|1e400|NaN),){0,3}(5m=1|5m=absent|é)",
        ) {
            match Steps::parse(&text) {
                Ok(Steps { steps, .. }) => {
                    prop_assert_eq!(steps.len(), text.split(',').count());
                    prop_assert!(steps.is_sorted_by_key(|(time, _)| *time));
                    prop_assert!(steps.iter().all(|(_, value)| value.is_none_or(f64::is_finite)));
                }
                Err(error) => prop_assert!(error.contains("must be like")),
            }
        }
    }
}
