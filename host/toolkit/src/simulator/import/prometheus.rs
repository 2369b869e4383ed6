//! Reads what Prometheus answers at `/api/v1/query_range`.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{
    cells::measurement,
    hints::{Hints, Values},
    series::{Point, Series},
};
use crate::simulator::{trace::Trace, units::SECOND};

const OTHER_JSON: &str = "this JSON is neither Prometheus' answer to a range query, nor a log with requests of ebb, \
    of Envoy (start_time) or of nginx (msec, time_iso8601 or time_local)";

#[derive(Deserialize)]
struct Answer {
    data: Option<Matrix>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matrix {
    result_type: Option<String>,
    result: Vec<Samples>,
}

#[derive(Deserialize)]
struct Samples {
    metric: BTreeMap<String, String>,
    /// Each is a Unix time and a number.
    #[serde(default)]
    values: Vec<(f64, String)>,
}

pub fn read(text: &str, hints: &Hints, notes: &mut Vec<String>) -> anyhow::Result<Trace> {
    let Answer { data, error } = serde_json::from_str(text).context(OTHER_JSON)?;
    let refusal = |error: String| format!("Prometheus has refused the query: {:?}", format!("{error:.200}"));
    let data = data.with_context(|| error.map_or(OTHER_JSON.into(), refusal))?;
    ensure!(
        data.result_type.is_none_or(|kind| kind == "matrix"),
        "this is the answer to an instant query; ask /api/v1/query_range, with start, end and step"
    );
    ensure!(!data.result.is_empty(), "the query has found no series");
    ensure!(hints.columns.is_empty(), "Prometheus' answer has no columns, so leave out --column");
    let values = hints.values.filter(|values| *values != Values::Ignore).context(
        "Prometheus' answer does not say what its numbers are; give --values rate for a query with rate(), \
         --values count for one with increase() over the step, or --values counter for a bare counter",
    )?;
    let mut series = Series::default();
    for Samples { metric, values } in &data.result {
        let name = Vec::from_iter(metric.iter().map(|(label, value)| format!("{label}={value}"))).join(",");
        for (time, cell) in values {
            ensure!((0.0..4e9).contains(time), "{time} is not a time in this century or the last");
            let Some(value) = measurement(cell, None, false)? else { continue };
            series.add(&name, Point { time: (time * 1e3).round() as u64 * (SECOND / 1000), value, duration: None })?;
        }
    }
    notes.push("It is Prometheus' answer to a range query. Each series is a revision.".into());
    series.into_trace(values, false, hints, notes)
}
