//! The results for a program.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    evaluator::Evaluation,
    figures::Figures,
    goal::{Goal, Measure},
    outcome::{Outcome, PartResult, Verdict},
    trials::{Skipped, Trial},
};
use crate::simulator::units::SECOND;

pub fn results(outcome: &Outcome) -> Value {
    let goals = |goals: &[Goal]| Vec::from_iter(goals.iter().map(Goal::to_string));
    let part = |part: &PartResult| {
        let evaluation = |evaluation: &Evaluation| match evaluation {
            Ok(found) => figures(outcome, part, found),
            Err(cause) => json!({"error": cause}),
        };
        json!({
            "seconds": part.length as f64 / SECOND as f64,
            "requests": part.requests,
            "goals": goals(&part.goals),
            "start": evaluation(&part.start),
            "winner": part.winner.as_ref().map(evaluation),
        })
    };
    let trial = |trial: &Trial| json!({"varied": trial.varied, "searched": figures(outcome, &outcome.searched, &trial.figures)});
    let skipped = |skipped: &Skipped| json!({"count": skipped.count, "varied": skipped.varied, "cause": skipped.cause});
    json!({
        "policy": outcome.label,
        "goals": goals(&outcome.options.goal),
        "minimize": outcome.options.minimize.to_string(),
        "verdict": outcome.verdict(),
        "interrupted": outcome.is_interrupted,
        "settings": BTreeMap::from_iter(outcome.start.iter().chain(&outcome.winner.varied)),
        "annotations": (outcome.verdict() != Verdict::NotFound).then_some(&outcome.annotations),
        "edge": outcome.edge,
        "searched": part(&outcome.searched),
        "unseen": part(&outcome.unseen),
        "trials": Vec::from_iter(outcome.trials.iter().map(trial)),
        "skipped": Vec::from_iter(outcome.skipped.iter().map(skipped)),
    })
}

fn figures(outcome: &Outcome, part: &PartResult, figures: &Figures) -> Value {
    let rounded = |value: f64| (value * 1000.0).round() / 1000.0;
    let percentiles = outcome.options.measures().into_iter().filter(|measure| matches!(measure, Measure::Latency(_)));
    json!({
        "meets_goals": part.is_met_by(figures),
        "cost": rounded(figures.value(Measure::Cost)),
        "pod_seconds": rounded(figures.mean(|period| period.pod_seconds)),
        "standby_pod_seconds": rounded(figures.mean(|period| period.standby_seconds)),
        "cold_starts": rounded(figures.value(Measure::ColdStarts)),
        "failed": rounded(figures.value(Measure::Failed)),
        "latency_ms": BTreeMap::from_iter(percentiles.map(|measure| (measure.to_string(), figures.value(measure)))),
    })
}
