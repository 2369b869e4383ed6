//! The annotations by which a Service restricts its callers.

use std::{net::IpAddr, sync::Arc};

use http::Uri;

use super::caller::Workload;
use crate::{
    Entries,
    config::{Reader, rules::Rule},
    faults::{Faults, Path},
    keys::{ALLOW_CALLERS, JWT_AUDIENCE, JWT_ISSUER},
    names,
};

pub const KEYS: [&str; 3] = [ALLOW_CALLERS, JWT_ISSUER, JWT_AUDIENCE];

/// Whether the annotations have any of [`KEYS`], valid or not.
pub fn is_requested(annotations: &Entries) -> bool {
    KEYS.iter().any(|key| annotations.contains_key(*key))
}

#[derive(Debug, Default, PartialEq)]
pub struct AccessRules {
    pub callers: Option<AllowedCallers>,
    pub token: Option<Arc<TokenRule>>,
}

/// Each entry is a namespace, and perhaps one of its service accounts.
#[derive(Debug, PartialEq)]
pub struct AllowedCallers(Vec<(String, Option<String>)>);

#[derive(Debug, PartialEq)]
pub struct TokenRule {
    pub issuer: String,
    pub audience: String,
}

const CALLERS: Rule<AllowedCallers> = Rule(
    "one or more of NAMESPACE or NAMESPACE/SERVICEACCOUNT with commas between, such as shop, batch/mailer",
    |text| {
        let entries = text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
            let (namespace, account) = entry.split_once('/').map_or((entry, None), |(one, two)| (one, Some(two)));
            let is_valid = names::is_label(namespace) && account.is_none_or(names::is_host);
            is_valid.then(|| (namespace.into(), account.map(Into::into)))
        });
        entries.collect::<Option<Vec<_>>>().filter(|entries| !entries.is_empty()).map(AllowedCallers)
    },
);

const ISSUER: Rule<String> = Rule("an https URL with no query, such as https://accounts.example.com", |text| {
    let url: Uri = text.parse().ok()?;
    let host = url.host().filter(|host| !host.is_empty())?.trim_matches(['[', ']']);
    // Anybody on the way could replace keys that come in plain HTTP.
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let is_safe = text.starts_with("https://") || (text.starts_with("http://") && is_local);
    (is_safe && !text.contains(['?', '#']) && !url.authority()?.as_str().contains('@')).then(|| text.into())
});

const AUDIENCE: Rule<String> = Rule("one audience, as the tokens have it in their claim aud", |text| {
    (!text.is_empty() && !text.contains(|character: char| character.is_whitespace() || character == ','))
        .then(|| text.into())
});

impl AccessRules {
    /// Reports each mistake at `path`, and leaves that rule out.
    pub fn read(annotations: &Entries, path: &Path) -> Self {
        let reader = Reader::new(annotations, path);
        for (given, needed) in [(JWT_ISSUER, JWT_AUDIENCE), (JWT_AUDIENCE, JWT_ISSUER)] {
            if annotations.contains_key(given) && !annotations.contains_key(needed) {
                path.at(needed).refuse(format_args!("must be set together with {given}"));
            }
        }
        let token = reader.get(&[JWT_ISSUER], ISSUER).zip(reader.get(&[JWT_AUDIENCE], AUDIENCE));
        let token = token.map(|(issuer, audience)| Arc::new(TokenRule { issuer, audience }));
        Self { callers: reader.get(&[ALLOW_CALLERS], CALLERS), token }
    }

    pub fn parse(annotations: &Entries) -> Result<Self, Faults> {
        let faults = Faults::default();
        let rules = Self::read(annotations, &faults.root().field("metadata.annotations"));
        faults.into_result().map(|()| rules)
    }
}

impl AllowedCallers {
    pub fn admits(&self, caller: &Workload) -> bool {
        self.0.iter().any(|(namespace, account)| {
            **namespace == *caller.namespace && account.as_deref().is_none_or(|name| *name == *caller.service_account)
        })
    }
}
