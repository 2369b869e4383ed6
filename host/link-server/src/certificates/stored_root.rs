//! The certificate authority as its Secret has it, and when its root changes.

use std::time::Duration;

use ebb_kube::secrets::secret_text;
use ebb_link::{Authority, Error, PreviousRoot, ROOT_LIFE};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

/// An operator can have a Secret renewed by setting this entry to a time in the past.
pub const RENEW_AT: &str = "renew-at";

const KEY: &str = "tls.key";
const ROOT: &str = "tls.crt";
const PREVIOUS: &str = "previous.crt";
const CROSS_SIGNED: &str = "cross-signed.crt";

const RENEWAL_AGE: Duration = Duration::from_secs(ROOT_LIFE.as_secs() / 2);

/// How long the previous root is trusted, for the pods that still have a certificate from it.
pub const OVERLAP: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone, PartialEq)]
pub struct StoredRoot {
    pub authority: Authority,
    renew_at: Timestamp,
}

impl StoredRoot {
    pub fn generate(now: Timestamp) -> Result<Self, Error> {
        Ok(Self { authority: Authority::generate(now.into())?, renew_at: now + RENEWAL_AGE })
    }

    /// `None` unless the Secret holds an authority that works.
    pub fn read(secret: &Secret, now: Timestamp) -> Option<Self> {
        let entry = |name| secret_text(secret, name);
        let previous = entry(PREVIOUS).zip(entry(CROSS_SIGNED));
        let previous = previous.map(|(root, cross_signed)| PreviousRoot { root, cross_signed });
        let authority = Authority { key: entry(KEY)?, root: entry(ROOT)?, previous };
        authority.check(now.into()).inspect_err(|error| tracing::warn!("the stored root is unusable: {error}")).ok()?;
        Some(Self { authority, renew_at: entry(RENEW_AT)?.trim().parse().ok()? })
    }

    pub fn entries(self) -> impl Iterator<Item = (&'static str, String)> {
        let Authority { key, root, previous } = self.authority;
        let previous = previous.into_iter().flat_map(|old| [(PREVIOUS, old.root), (CROSS_SIGNED, old.cross_signed)]);
        [(KEY, key), (ROOT, root), (RENEW_AT, self.renew_at.to_string())].into_iter().chain(previous)
    }

    /// What should be stored at this time.
    pub fn renewed(mut self, now: Timestamp) -> Result<Self, Error> {
        if now >= self.renew_at {
            return Ok(Self { authority: self.authority.successor(now.into())?, renew_at: now + RENEWAL_AGE });
        }
        self.authority.previous.take_if(|_| now + RENEWAL_AGE >= self.renew_at.saturating_add(OVERLAP).unwrap_or(now));
        Ok(self)
    }
}
