//! Chooses the settings to try. It knows only how many values each parameter has, and how each trial scored.
//!
//! A quarter of the trials are spread over all values. The rest go round by round near the best so far, in ever
//! smaller steps, and halve the way between a trial that meets the goal and a cheaper one that does not. The last few
//! look around the winner, and move it away from values that miss the goal.
//!
//! The size of a round does not depend on the number of processors, so neither does the result.

use std::collections::HashMap;

use fastrand::Rng;

use super::score::Score;

/// For each parameter, the index of its value.
pub type Point = Vec<usize>;

/// A parameter with this many values has small steps between them, so one step should not decide the goal.
const FINE: usize = 12;

/// How many steps the winner may take away from values that miss the goal, and how much worse it may get by that.
const MAX_STEPS_BACK: usize = 3;
const MAX_STEP_BACK_COST: f64 = 1.1;

/// The most trials that are prepared at once, during which a search shows no progress and cannot stop.
const MAX_BATCH: usize = 60;

/// Both are indexes of trials, in the order in which they were made.
pub struct Found {
    pub winner: usize,
    /// Differs from the winner by one small step, and misses the goal.
    pub edge: Option<usize>,
}

struct Search<'a, E> {
    sizes: &'a [usize],
    max_trials: usize,
    random: Rng,
    evaluate: E,
    trials: Vec<(Point, Option<Score>)>,
    indexes: HashMap<Point, usize>,
    is_stopped: bool,
}

pub fn combinations(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product: usize, size| product.saturating_mul(*size))
}

/// `evaluate` returns each point with its score, or with none if the policy cannot run with it. It stops the search by
/// leaving points out.
pub fn run<E>(sizes: &[usize], max_trials: usize, seed: u64, evaluate: E) -> Option<Found>
where
    E: FnMut(Vec<Point>) -> Vec<(Point, Option<Score>)>,
{
    let (random, trials, indexes) = (Rng::with_seed(seed), Vec::new(), HashMap::new());
    let mut search = Search { sizes, max_trials, random, evaluate, trials, indexes, is_stopped: false };
    if combinations(sizes) <= max_trials {
        search.try_all(Vec::from_iter((0..combinations(sizes)).map(|number| nth_point(sizes, number))));
    } else {
        let fine = sizes.iter().filter(|size| **size >= FINE).count();
        search.explore(max_trials.div_ceil(4));
        search.refine(max_trials - (max_trials / 6).min(fine * 2 * MAX_STEPS_BACK));
    }
    let leader = search.ranked().first()?.0;
    Some(search.step_back(leader))
}

fn nth_point(sizes: &[usize], mut number: usize) -> Point {
    let digit = |size: &usize| {
        let index = number % size;
        number /= size;
        index
    };
    sizes.iter().map(digit).collect()
}

impl<E: FnMut(Vec<Point>) -> Vec<(Point, Option<Score>)>> Search<'_, E> {
    /// Leaves out what has been tried, and what is past the limit.
    fn try_all(&mut self, points: Vec<Point>) {
        let mut fresh = Vec::new();
        for point in points {
            let has_room = !self.is_stopped && self.trials.len() + fresh.len() < self.max_trials;
            if has_room && !self.indexes.contains_key(&point) && !fresh.contains(&point) {
                fresh.push(point);
            }
        }
        for batch in fresh.chunks(MAX_BATCH) {
            let results = (self.evaluate)(batch.to_vec());
            self.is_stopped = results.len() < batch.len();
            for (point, score) in results {
                self.indexes.insert(point.clone(), self.trials.len());
                self.trials.push((point, score));
            }
            if self.is_stopped {
                return;
            }
        }
    }

    /// The best first.
    fn ranked(&self) -> Vec<(usize, Score)> {
        let scores = self.trials.iter().enumerate().filter_map(|(index, (_, score))| Some((index, (*score)?)));
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_by(|(_, one), (_, other)| one.compare(other));
        ranked
    }

    /// A Latin hypercube: each parameter's values are covered evenly, in an order of its own.
    fn explore(&mut self, count: usize) {
        let column = |size: &usize| {
            let mut column = Vec::from_iter((0..count).map(|row| (row * size / (count - 1).max(1)).min(size - 1)));
            self.random.shuffle(&mut column);
            column
        };
        let columns = Vec::from_iter(self.sizes.iter().map(column));
        self.try_all((0..count).map(|row| columns.iter().map(|column| column[row]).collect()).collect());
    }

    fn refine(&mut self, until: usize) {
        let (from, round) = (self.trials.len(), (self.max_trials / 16).clamp(8, 30));
        while self.trials.len() < until && !self.is_stopped {
            let (ranked, left) = (self.ranked(), until - self.trials.len());
            let mut points = Vec::new();
            for attempt in 0.. {
                if points.len() == round.min(left) {
                    break;
                }
                // Once all points near the best are tried, any other will do.
                let point = match attempt < 50 * round && !ranked.is_empty() {
                    true => self.near_the_best(&ranked, left as f64 / (until - from) as f64),
                    false => self.sizes.iter().map(|size| self.random.usize(..*size)).collect(),
                };
                if !self.indexes.contains_key(&point) && !points.contains(&point) {
                    points.push(point);
                }
            }
            self.try_all(points);
        }
    }

    /// `left` falls from 1 to 0 in the course of the search.
    fn near_the_best(&mut self, ranked: &[(usize, Score)], left: f64) -> Point {
        let Self { random, trials, sizes, .. } = self;
        let mut among_best = |count: f64| ranked[(random.f64().powi(2) * count) as usize % ranked.len()];
        let [(parent, score), (one, _), (other, _)] = [2.0 + 10.0 * left, 24.0, 24.0].map(&mut among_best);
        let at = |trial: usize, axis: usize| trials[trial].0[axis] as f64;
        let distance = |trial: usize| -> f64 {
            (0..sizes.len()).map(|axis| (at(trial, axis) - at(parent, axis)).abs() / sizes[axis] as f64).sum()
        };
        let is_across = |other: &Score| score.meets_goals() && !other.meets_goals() && other.value < score.value;
        let across = ranked.iter().filter(|(_, other)| is_across(other)).map(|(trial, _)| *trial);
        let across = across.min_by(|one, other| distance(*one).total_cmp(&distance(*other)));

        let (kind, certain) = (random.f64(), random.usize(..sizes.len()));
        let step = |axis: usize| {
            let (size, draw) = (sizes[axis] as f64, random.f64() - random.f64());
            let step = match across {
                Some(across) if kind < 0.15 => (at(across, axis) - at(parent, axis)) / 2.0 + draw / 4.0,
                // Good trials lie along the boundary of the goal, and so does the way from one to another.
                _ if kind < 0.4 => 0.6 * (at(one, axis) - at(other, axis)),
                _ if axis == certain || random.f64() < 0.25 + 0.25 * left => {
                    draw * size * (0.12 + 0.5 * left) + draw.signum() / 2.0
                }
                _ => 0.0,
            };
            (at(parent, axis) + step).round().clamp(0.0, size - 1.0) as usize
        };
        (0..sizes.len()).map(step).collect()
    }

    /// Finds a trial near the leader whose neighbours meet the goal too, if that costs little.
    fn step_back(&mut self, leader: usize) -> Found {
        let Some(best) = self.trials[leader].1.filter(Score::meets_goals) else {
            return Found { winner: leader, edge: None };
        };
        let (mut point, mut edge) = (self.trials[leader].0.clone(), None);
        for _ in 0..=MAX_STEPS_BACK {
            let neighbours = self.neighbours(&point);
            self.try_all([point.clone()].into_iter().chain(neighbours.clone()).collect());
            let scored = |point: &Point| self.indexes.get(point).and_then(|at| Some((*at, self.trials[*at].1?)));
            let is_close = |score: &Score| score.meets_goals() && score.value <= best.value * MAX_STEP_BACK_COST;
            let Some((trial, _)) = scored(&point).filter(|(_, score)| is_close(score)) else { break };
            let misses = Vec::from_iter(neighbours.iter().filter_map(scored).filter(|(_, score)| !score.meets_goals()));
            let Some((first, _)) = misses.first() else { return Found { winner: trial, edge: None } };
            edge = edge.or(Some(*first));
            for (axis, index) in point.iter_mut().enumerate() {
                let here = *index;
                let away = misses.iter().map(|(miss, _)| here.cast_signed() - self.trials[*miss].0[axis].cast_signed());
                *index = here.saturating_add_signed(away.sum()).min(self.sizes[axis] - 1);
            }
        }
        Found { winner: leader, edge }
    }

    fn neighbours(&self, point: &Point) -> Vec<Point> {
        let fine = (0..point.len()).filter(|axis| self.sizes[*axis] >= FINE);
        let moved = |(axis, step): (usize, isize)| {
            let mut point = point.clone();
            point[axis] = point[axis].checked_add_signed(step).filter(|index| *index < self.sizes[axis])?;
            Some(point)
        };
        fine.flat_map(|axis| [(axis, -1), (axis, 1)]).filter_map(moved).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(excess: f64, value: f64) -> Option<Score> {
        Some(Score { excess: excess.max(0.0), value, cost: value })
    }

    /// The winner, the neighbour at the edge, and all that was tried.
    fn search(
        sizes: &[usize],
        trials: usize,
        seed: u64,
        judge: impl Fn(&Point) -> Option<Score>,
    ) -> (Point, Option<Point>, Vec<Point>) {
        let mut tried = Vec::new();
        let found = run(sizes, trials, seed, |points| {
            tried.extend(points.clone());
            points.into_iter().map(|point| (point.clone(), judge(&point))).collect()
        });
        let found = found.unwrap();
        (tried[found.winner].clone(), found.edge.map(|edge| tried[edge].clone()), tried)
    }

    #[test]
    fn comes_closer_to_the_boundary_than_a_grid_of_more_trials() {
        let sizes = [49; 4];
        let judge = |point: &Point| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|axis| point[axis] as f64 + 1.0);
            score(1.0 - a * b * c.sqrt() / 900.0, a + 2.0 * b + c + (d - 20.0).abs())
        };
        let grid = (0..256).map(|number| nth_point(&[4; 4], number).iter().map(|index| index * 16).collect());
        let grid = grid.filter_map(|point| judge(&point)).min_by(Score::compare).unwrap();
        for seed in 0..20 {
            let (winner, _, tried) = search(&sizes, 200, seed, judge);
            let found = judge(&winner).unwrap();
            assert!(found.meets_goals() && found.value < grid.value, "{seed}: {found:?} against {grid:?}");
            assert!(tried.len() <= 200 && tried == search(&sizes, 200, seed, judge).2);
        }
    }

    #[test]
    fn steps_back_from_a_cliff_only_where_that_is_cheap() {
        let cliff = |base: f64| move |point: &Point| score(20.0 - point[0] as f64, base + point[0] as f64);
        let (winner, edge, _) = search(&[49], 30, 1, cliff(100.0));
        assert_eq!((winner, edge), (vec![21], None));
        let (winner, edge, _) = search(&[49], 30, 1, cliff(-19.0));
        assert_eq!((winner, edge), (vec![20], Some(vec![19])));
    }

    #[test]
    fn tries_every_combination_of_few_once_and_keeps_to_any_limit() {
        let judge = |point: &Point| score(0.0, (point[0] + point[1]) as f64).filter(|_| point[0] != 1);
        assert_eq!(search(&[3, 4], 200, 1, judge).2.len(), 12);
        for trials in 1..=12 {
            assert_eq!(search(&[3, 4], trials, 1, judge).2.len(), trials);
        }
    }

    #[test]
    fn a_stopped_search_gives_the_best_so_far() {
        let mut asked = 0;
        let found = run(&[49, 49], 200, 1, |points| {
            asked += points.len();
            points.into_iter().zip([3.0, 1.0, 2.0]).map(|(point, value)| (point, score(0.0, value))).collect()
        });
        assert_eq!((found.unwrap().winner, asked), (1, 50));
    }
}
