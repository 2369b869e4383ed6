//! Why an internal channel could not be opened, or has ended.

use std::io;

use rustls::server::VerifierBuilderError;
use tokio_util::codec::LinesCodecError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection closed")]
    Closed,
    #[error("the peer does not respond")]
    TimedOut,
    #[error("the peer's certificate is not for {0}")]
    WrongPrincipal(String),
    #[error("the runner does not serve this revision")]
    NotServed,
    #[error("this process has no certificate yet")]
    NoCredentials,
    #[error("{0} is not set; ebb's controller sets it")]
    NotSet(&'static str),
    #[error("there is no {0} in PEM")]
    NotPem(&'static str),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Roots(#[from] VerifierBuilderError),
    #[cfg(feature = "authority")]
    #[error("cannot issue a certificate: {0}")]
    Issuing(#[from] rcgen::Error),
    #[error("a message is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Framing(LinesCodecError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<LinesCodecError> for Error {
    fn from(error: LinesCodecError) -> Self {
        match error {
            // A link ends without TLS's closing alert. A line that is cut short is not valid JSON.
            LinesCodecError::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Closed,
            error => Self::Framing(error),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error,
            error => Self::other(error),
        }
    }
}
