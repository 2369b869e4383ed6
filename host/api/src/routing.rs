//! The annotations that change how the proxy routes a Service's requests.

mod paths;
mod rate_limit;
#[cfg(test)]
mod tests;

use http::{HeaderName, uri::PathAndQuery};

pub use self::{
    paths::{PathRule, path_rules},
    rate_limit::{Per, RateLimit},
};
use crate::{
    Entries,
    config::{Reader, rules::Rule},
    faults::Path,
    keys::{AFFINITY, HEALTH_PATH, JWT_ISSUER, RATE_LIMIT},
};

pub const KEYS: [&str; 3] = [AFFINITY, HEALTH_PATH, RATE_LIMIT];

#[derive(Debug, Default, PartialEq)]
pub struct RoutingRules {
    pub affinity: Option<Affinity>,
    pub rate_limits: Vec<RateLimit>,
    pub health_path: Option<String>,
}

/// What identifies a client.
#[derive(Debug, PartialEq)]
pub enum Affinity {
    /// A cookie that the proxy sets.
    OwnCookie,
    /// A cookie that the app sets.
    Cookie(String),
    Header(HeaderName),
}

const AFFINITY_RULE: Rule<Affinity> = Rule("cookie, cookie:NAME or header:NAME, such as header:X-Session-Id", |text| {
    let Some((kind, name)) = text.split_once(':') else { return (text == "cookie").then_some(Affinity::OwnCookie) };
    // The names of cookies and of headers have the same characters.
    let header = HeaderName::try_from(name.trim()).ok()?;
    match kind.trim() {
        "cookie" => Some(Affinity::Cookie(name.trim().into())),
        "header" => Some(Affinity::Header(header)),
        _ => None,
    }
});

const HEALTH_PATH_RULE: Rule<String> = Rule("a path other than /, with no query, such as /healthz", |text| {
    let is_path = text.len() > 1 && text.starts_with('/') && text.is_ascii() && !text.contains(['*', ',']);
    (is_path && text.parse::<PathAndQuery>().is_ok_and(|parsed| parsed.path() == text)).then(|| text.into())
});

impl RoutingRules {
    /// Reports each mistake at `path`, and leaves that rule out.
    pub fn read(annotations: &Entries, path: &Path) -> Self {
        let reader = Reader::new(annotations, path);
        let rate_limits = reader.get(&[RATE_LIMIT], rate_limit::RULE).unwrap_or_default();
        if rate_limits.iter().any(|limit| limit.per == Per::Subject) && !annotations.contains_key(JWT_ISSUER) {
            path.at(RATE_LIMIT).refuse(format_args!("a limit per subject needs {JWT_ISSUER}, for the token"));
        }
        let (affinity, health_path) =
            (reader.get(&[AFFINITY], AFFINITY_RULE), reader.get(&[HEALTH_PATH], HEALTH_PATH_RULE));
        Self { affinity, rate_limits, health_path }
    }
}
