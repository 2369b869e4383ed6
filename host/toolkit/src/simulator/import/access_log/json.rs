//! Reads a line of JSON, as ebb writes it, or as Envoy and nginx do with their fields' usual names.

use serde_json::Value;

use super::entry::{Entry, micros};

/// `kubectl logs` may put the pod's name and a time before the object.
pub fn entry(line: &str) -> Option<Entry> {
    let object: Value = serde_json::from_str(&line[line.find("{\"")?..]).ok()?;
    let field = |pointer: &str| match object.pointer(pointer)? {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let seconds = |pointer| micros(field(pointer)?.trim_end_matches('s'), 1e6);
    if object.get("httpRequest").is_some() {
        // A request with no revision, such as one for an unknown host, was no load on any.
        let name = format!("{}/{}", field("/namespace")?, field("/service").or(field("/revision"))?);
        let (total, waited) = (seconds("/httpRequest/latency"), seconds("/queueWait").unwrap_or(0));
        return Some(Entry { time: field("/timestamp")?, is_end: true, name, total, waited });
    }
    if let Some(time) = field("/start_time") {
        return Some(Entry { time, total: field("/duration").and_then(|ms| micros(&ms, 1e3)), ..Entry::default() });
    }
    let (total, named) =
        (seconds("/request_time"), ["/msec", "/time_iso8601", "/time_local"].into_iter().find_map(field));
    // These names alone would also fit a line that is no request.
    let time = named.or_else(|| total.and(["/time", "/timestamp", "/@timestamp"].into_iter().find_map(field)))?;
    Some(Entry { time, is_end: true, total, ..Entry::default() })
}
