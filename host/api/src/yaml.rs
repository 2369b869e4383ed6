//! How YAML is read, wherever it comes from.

use serde_saphyr::{Error, Options, budget, options};

/// The limit of a Kubernetes API server.
pub const MAX_OBJECT_BYTES: usize = 3 << 20;

/// Reads as kubectl does, and refuses text that grows past `max_bytes` as its aliases are expanded.
pub fn options(max_bytes: usize) -> Options {
    options! {
        // For `defaultMode: 0644`.
        legacy_octal_numbers: true,
        // A snippet could show a line of a Secret.
        with_snippet: false,
        budget: budget! { max_total_scalar_bytes: max_bytes, max_documents: 10_000 },
    }
}

/// What is wrong, in words for the text's author.
pub fn describe(error: &Error) -> String {
    match error {
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "the YAML passes a limit on its size, its nesting or the expansion of its aliases".into()
        }
        error => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}
