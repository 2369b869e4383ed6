//! How loading or calling a plugin fails.

use std::time::Duration;

use crate::limits::{MAX_COMPONENT_BYTES, MAX_HISTORY_SECONDS, MAX_QUERIES, MAX_QUERY_BYTES, MAX_STATE_BYTES};

/// A failure of a plugin, as opposed to a refusal that it returns. Each displays as one short line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot start the plugin sandbox: {0}")]
    Start(String),
    #[error("the plugin is not a WebAssembly component: {0}")]
    NotAComponent(&'static str),
    /// Malformed, or made of more parts than the sandbox has room for.
    #[error("the plugin cannot be compiled: {0}")]
    Invalid(String),
    #[error("the plugin must export {expected}, but exports {found}")]
    WrongWorld { expected: &'static str, found: String },
    #[error(
        "the plugin is built for {found}, and this ebb has {expected}; upgrade ebb, or build it with this one's SDK"
    )]
    OtherVersion { expected: &'static str, found: String },
    #[error("the plugin is over the limit of {}", size(MAX_COMPONENT_BYTES))]
    TooLarge,
    /// It imports what the host lacks, or its functions have other types than the world's.
    #[error("the plugin does not fit this host: {0}")]
    Incompatible(String),
    #[error("the plugin timed out after {limit:?}")]
    TimedOut { limit: Duration },
    #[error("the plugin ran out of memory: the limit is {}", size(*.limit))]
    OutOfMemory { limit: usize },
    #[error("the plugin's output is too large: the limit is {}", size(*.limit))]
    OutputTooLarge { limit: usize },
    #[error("the plugin's state is too large: {bytes} bytes, and the limit is {}", size(MAX_STATE_BYTES))]
    StateTooLarge { bytes: usize },
    #[error("the plugin asks for {seconds} seconds of history: the limit is {MAX_HISTORY_SECONDS}")]
    HistoryTooLong { seconds: u32 },
    #[error("the plugin asks for more than {MAX_QUERIES} queries, or for one over {}", size(MAX_QUERY_BYTES))]
    QueriesTooLarge,
    /// With the panic message, where the plugin printed one.
    #[error("the plugin trapped: {0}")]
    Trapped(String),
}

fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{} MiB", bytes >> 20),
        10.. => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

/// Makes text that may come from a plugin fit for a condition or a log line.
pub(crate) fn one_line(text: &str) -> String {
    const MAX_BYTES: usize = 256;

    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > MAX_BYTES {
        line.truncate(line.floor_char_boundary(MAX_BYTES));
        line.push('…');
    }
    line
}

/// An error of wasmtime's with its causes, in one line.
pub(crate) fn describe(error: &wasmtime::Error) -> String {
    one_line(&format!("{error:#}"))
}
