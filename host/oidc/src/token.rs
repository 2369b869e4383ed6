//! Checks one token against an issuer's keys, with no I/O.

use jsonwebtoken::{AlgorithmFamily, Header, Validation, dangerous::insecure_decode_claims, errors::ErrorKind};
use serde::Deserialize;
use serde_json::Value;

use crate::{crypto, error::Error, keys::Keys};

const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_SUBJECT_BYTES: usize = 1024;
/// Bounds the work for a token that names no key.
const MAX_KEYS_TRIED: usize = 4;
const CLOCK_SKEW_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Claims {
    /// Not empty, and fit for a header's value.
    pub subject: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    iss: Value,
    sub: Value,
}

pub struct Token<'a> {
    text: &'a str,
    header: Header,
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err(Error::TooLarge(MAX_TOKEN_BYTES));
        }
        let header = jsonwebtoken::decode_header(text).map_err(|_| Error::Malformed)?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Error::Algorithm);
        }
        Ok(Self { text, header })
    }

    /// Proves nothing, but spares the issuer a fetch for a token that is not its own.
    pub fn check_stated_issuer(&self, issuer: &str) -> Result<(), Error> {
        let payload: Payload = insecure_decode_claims(self.text).map_err(|_| Error::Malformed)?;
        if payload.iss == issuer { Ok(()) } else { Err(Error::Issuer) }
    }

    pub fn verify(&self, keys: &Keys, issuer: &str, audience: &str) -> Result<Claims, Error> {
        crypto::install();
        let mut validation = Validation::new(self.header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;

        let mut failure = Error::UnknownKey;
        for key in keys.matching(&self.header).take(MAX_KEYS_TRIED) {
            match jsonwebtoken::decode(self.text, key, &validation).map_err(|error| refusal(error.into_kind())) {
                Ok(token) => return claims(token.claims),
                Err(Error::Signature) if self.header.kid.is_some() => failure = Error::Signature,
                Err(Error::Signature) => {}
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }
}

fn claims(payload: Payload) -> Result<Claims, Error> {
    // A header cannot carry control characters, and loses the spaces around its value.
    let fits_header = |subject: &&str| {
        (1..=MAX_SUBJECT_BYTES).contains(&subject.len())
            && subject.trim() == *subject
            && !subject.contains(char::is_control)
    };
    let subject = payload.sub.as_str().filter(fits_header).ok_or_else(|| Error::Claim("sub".into()))?;
    Ok(Claims { subject: subject.into() })
}

fn refusal(kind: ErrorKind) -> Error {
    match kind {
        ErrorKind::InvalidSignature => Error::Signature,
        ErrorKind::ExpiredSignature => Error::Expired,
        ErrorKind::ImmatureSignature => Error::NotYetValid,
        ErrorKind::InvalidIssuer => Error::Issuer,
        ErrorKind::InvalidAudience => Error::Audience,
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => Error::Claim(name),
        _ => Error::Malformed,
    }
}
