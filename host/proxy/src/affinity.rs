//! Finds the key that keeps a client with its revision and its instance.

use ebb_api::routing::Affinity;
use http::{HeaderMap, HeaderValue, header::COOKIE};

use crate::hashing::hash;

const OWN_COOKIE: &str = "ebb-affinity";

#[derive(Clone, Copy)]
pub struct Session {
    pub key: u64,
    /// The value of the cookie that the client has yet to be given.
    new_cookie: Option<u64>,
}

impl Session {
    /// `None` for a request without the header or the app's cookie.
    pub fn of(affinity: &Affinity, headers: &HeaderMap) -> Option<Self> {
        let value = match affinity {
            Affinity::OwnCookie => cookie(headers, OWN_COOKIE),
            Affinity::Cookie(name) => cookie(headers, name),
            Affinity::Header(name) => headers.get(name).map(HeaderValue::as_bytes),
        };
        match value.filter(|value| !value.is_empty()) {
            Some(value) => Some(Self { key: hash(&[value]), new_cookie: None }),
            None if *affinity == Affinity::OwnCookie => {
                // It is no secret: a client that copies another's only shares a pod with it.
                let value = fastrand::u64(..);
                Some(Self { key: hash(&[format!("{value:016x}").as_bytes()]), new_cookie: Some(value) })
            }
            None => None,
        }
    }

    /// For `Set-Cookie`, if the client has no cookie yet.
    pub fn set_cookie(self, is_secure: bool) -> Option<HeaderValue> {
        let (value, secure) = (self.new_cookie?, if is_secure { "; Secure" } else { "" });
        format!("{OWN_COOKIE}={value:016x}; Path=/; HttpOnly; SameSite=Lax{secure}").try_into().ok()
    }
}

/// By bytes, since a neighbouring cookie need not be valid text.
fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    let mut pairs = headers.get_all(COOKIE).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b';'));
    pairs.find_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}
