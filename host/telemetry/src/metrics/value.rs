//! The value of one series, and who reads it.

use std::{net::IpAddr, time::SystemTime};

#[derive(Debug)]
pub(crate) enum Value {
    Counter(f64),
    Gauge(f64),
    /// `counts` is not cumulative, and has one more for what is above every bound.
    Histogram {
        bounds: &'static [f64],
        counts: Vec<u64>,
        sum: f64,
        /// When the counts were zero, unless that was at the start of the process.
        reset: Option<SystemTime>,
    },
}

/// Whom a snapshot is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reader {
    /// `ebb up` does not tell its scrapers apart.
    Scraper(Option<IpAddr>),
    Pusher,
}
