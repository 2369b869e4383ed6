//! Why a token is not accepted. Callers see these messages, so none quotes a token or a server.

use ebb_net::client::Refused;
use http::StatusCode;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("the token is over {0} bytes")]
    TooLarge(usize),
    #[error("the token is not signed with an RSA, ECDSA or Ed25519 key")]
    Algorithm,
    #[error("the token is not signed with any of the issuer's keys")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    NotYetValid,
    #[error("the token is from another issuer")]
    Issuer,
    #[error("the token is for another audience")]
    Audience,
    #[error("the token's claim {0:?} is missing or malformed")]
    Claim(String),
    #[error("cannot get the issuer's keys: {0}")]
    Fetch(#[from] FetchError),
    #[error("over {0} issuers are in use")]
    TooManyIssuers(usize),
}

impl Error {
    /// Whether the token could not be judged, so that the same token may be accepted later.
    pub fn is_unavailable(&self) -> bool {
        matches!(self, Self::Fetch(_) | Self::TooManyIssuers(_))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FetchError {
    #[error("{0} is not an HTTP or HTTPS URL")]
    Url(&'static str),
    #[error(transparent)]
    Refused(Refused),
    #[error("its certificate is not trusted; an operator can give the proxy its CA through SSL_CERT_DIR")]
    Certificate,
    #[error("the connection failed ({0})")]
    Connection(String),
    #[error("no answer in time")]
    Timeout,
    #[error("the request for {0} was answered with {1}")]
    Status(&'static str, StatusCode),
    #[error("{0} is cut short, or over 1 MiB")]
    Body(&'static str),
    #[error("{0} is malformed")]
    Malformed(&'static str),
    #[error("the discovery document names another issuer; the two must match exactly, also in a final slash")]
    OtherIssuer,
    #[error("{0}. The API server did not say whether the issuer is the cluster's: {1}")]
    ClusterUnknown(Box<Self>, Box<Self>),
}

impl FetchError {
    pub(crate) fn and(self, from_cluster: Self) -> Self {
        Self::ClusterUnknown(self.into(), from_cluster.into())
    }
}
