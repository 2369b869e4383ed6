//! The value of `ebb.dev/rate-limit`.

use std::time::Duration;

use http::HeaderName;

use crate::config::rules::Rule;

const MAX_LIMITS: usize = 4;
const MAX_REQUESTS: u32 = 100_000_000;

#[derive(Debug, PartialEq)]
pub struct RateLimit {
    pub requests: u32,
    pub period: Duration,
    pub per: Per,
    /// As it was written.
    pub text: String,
}

/// Whose requests are counted together.
#[derive(Debug, PartialEq)]
pub enum Per {
    Service,
    /// By the client's address.
    Client,
    Header(HeaderName),
    /// By the subject of the verified token.
    Subject,
}

pub const RULE: Rule<Vec<RateLimit>> = Rule(
    "up to 4 limits with commas between, such as 100/s, 60/m per client; the units are s, m, h and d, and a limit is \
     for the whole Service, per client, per subject or per header:NAME",
    |text| {
        let limits = text.split([',', '\n']).map(str::trim).filter(|limit| !limit.is_empty()).map(parse);
        limits.collect::<Option<Vec<_>>>().filter(|limits| (1..=MAX_LIMITS).contains(&limits.len()))
    },
);

fn parse(text: &str) -> Option<RateLimit> {
    let (rate, per) = text.split_once(" per ").map_or((text, None), |(rate, per)| (rate, Some(per.trim())));
    let (requests, unit) = rate.split_once('/')?;
    let seconds = match unit.trim() {
        "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 24 * 3600,
        _ => return None,
    };
    let per = match per {
        None => Per::Service,
        Some("client") => Per::Client,
        Some("subject") => Per::Subject,
        Some(other) => Per::Header(other.strip_prefix("header:")?.trim().try_into().ok()?),
    };
    let requests = requests.trim().parse().ok().filter(|requests| (1..=MAX_REQUESTS).contains(requests))?;
    Some(RateLimit { requests, period: Duration::from_secs(seconds), per, text: text.into() })
}
