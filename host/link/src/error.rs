//! Why a link could not be opened, or has ended.

use std::io;

use tokio_util::codec::LinesCodecError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection closed")]
    Closed,
    #[error("the peer does not respond")]
    TimedOut,
    #[error("the peer does not hold the right key")]
    Unauthenticated,
    #[error("the controller has no link key yet")]
    NoKey,
    #[error("the peer speaks version {theirs} of the protocol, and this is version {ours}")]
    Version { theirs: u32, ours: u32 },
    #[error("the system has no randomness to give")]
    Randomness,
    #[error("a message is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(transparent)]
    Framing(#[from] LinesCodecError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
