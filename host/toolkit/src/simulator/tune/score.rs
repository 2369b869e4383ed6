//! Ranks trials by their figures on the searched part.
//!
//! The cheapest trial that just meets a goal would miss it on other traffic about half of the time. So a trial is
//! charged for the room that it lacks, which is more where its figures vary more from one period to the next.

use std::cmp::Ordering;

use super::{
    figures::Figures,
    goal::{Goal, Measure},
};

/// The room to leave, in standard errors of the searched part. The unseen part has an error of its own, and with the
/// usual sizes of the two, this is about one standard error of their difference.
const ROOM: f64 = 1.8;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// By how much the goals are missed, or 0.
    pub excess: f64,
    /// The measure to minimize, with the charge for lack of room.
    pub value: f64,
    pub cost: f64,
}

impl Score {
    pub fn of(figures: &Figures, goals: &[Goal], minimized: Measure, start: Option<&Figures>) -> Self {
        let (mut excess, mut lack) = (0.0, 0.0_f64);
        for goal in goals {
            let amounts = figures.each_period(|period| period.counted_against(goal));
            let amount: f64 = amounts.iter().sum();
            let allowed = match goal.measure {
                Measure::Latency(percent) => figures.requests() * (100.0 - percent) / 100.0,
                _ => goal.most(figures.requests()),
            };
            // How the amount would be spread over the periods if nothing were chance.
            let weights = match (goal.measure, start) {
                (Measure::ColdStarts, _) => vec![1.0; amounts.len()],
                (Measure::Cost, Some(start)) => start.each_period(|period| period.counted_against(goal)),
                _ => figures.each_period(|period| period.requests),
            };
            if !figures.meets(goal) {
                excess += ((amount + 1.0) / (allowed + 1.0)).ln().max(1e-9);
            } else if allowed > 0.0 {
                // The first period is left out, since it has the start from no pods.
                lack = lack.max((amount + ROOM * standard_error(&amounts[1..], &weights[1..])) / allowed - 1.0);
            }
        }
        let value = (figures.value(minimized) + 1.0) * (1.0 + lack);
        Self { excess, value, cost: figures.value(Measure::Cost) }
    }

    pub fn meets_goals(&self) -> bool {
        self.excess == 0.0
    }

    /// The better is the lesser.
    pub fn compare(&self, other: &Self) -> Ordering {
        let by_value = self.value.total_cmp(&other.value).then(self.cost.total_cmp(&other.cost));
        self.excess.total_cmp(&other.excess).then(by_value)
    }
}

/// Of the sum of the amounts, which are expected to be in proportion to the weights.
fn standard_error(amounts: &[f64], weights: &[f64]) -> f64 {
    let rate = amounts.iter().sum::<f64>() / weights.iter().sum::<f64>().max(1e-9);
    amounts.iter().zip(weights).map(|(amount, weight)| (amount - rate * weight).powi(2)).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulator::{stats::Slice, units::SECOND};

    /// Each period has 100 requests, of which so many are slow.
    fn score(slow: [u64; 12], pod_seconds: u128) -> Score {
        let slice = |slow: u64| {
            let mut slice = Slice { pods: pod_seconds * u128::from(SECOND), ..Slice::default() };
            (0..100).for_each(|request| slice.latencies.record((request >= slow).then_some(SECOND)));
            slice
        };
        let goals = [Goal::parse("p95=1s").unwrap()];
        Score::of(&Figures::of(&slow.map(slice), 1, 0.0, &goals, &[goals[0].measure]), &goals, Measure::Cost, None)
    }

    #[test]
    fn a_steady_trial_beats_a_slightly_cheaper_one_that_meets_the_goal_by_luck() {
        let ranked = [
            score([4; 12], 100),
            score([4; 12], 110),
            score([0, 0, 0, 48, 0, 0, 0, 0, 0, 0, 0, 0], 100),
            score([5; 12], 1000),
            score([6; 12], 50),
            score([9; 12], 10),
        ];
        assert!(ranked.is_sorted_by(|one, next| one.compare(next).is_lt()), "{ranked:?}");
        assert_eq!(ranked.map(|score| score.meets_goals()), [true, true, true, true, false, false]);
    }
}
