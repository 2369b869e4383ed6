//! What one line of a log says about its request.

#[derive(Default)]
pub struct Entry {
    /// As the log spells it.
    pub time: String,
    /// Whether `time` is when the request ended, and not when it arrived.
    pub is_end: bool,
    /// Empty in the log of one revision.
    pub name: String,
    /// The microseconds from its arrival to its end.
    pub total: Option<u64>,
    /// How many of those it waited for a pod.
    pub waited: u64,
}

/// Reads a number of units, each of so many microseconds.
pub fn micros(number: &str, unit: f64) -> Option<u64> {
    number
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .map(|number| (number * unit).round() as u64)
}
