//! What the command line says about a trace file, because the file does not.

#[derive(Default)]
pub struct Hints<'a> {
    pub time_format: Option<&'a str>,
    pub interval: Option<u64>,
    pub values: Option<Values>,
    pub columns: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Values {
    /// The requests in each row's interval
    Count,
    /// Requests a second
    Rate,
    /// Requests a minute
    RatePerMinute,
    /// A running total of requests, such as a Prometheus counter
    Counter,
    /// Not traffic: each row is one request
    Ignore,
}
