//! One line of an app's output, as `ebb logs` prints it.

use std::io;

use serde_json::json;

use crate::output::{self, Format};

pub struct Line {
    pub pod: String,
    pub revision: String,
    pub text: String,
    /// Whether the pod is a shared runner, whose name says nothing of the app.
    pub is_shared: bool,
}

impl Line {
    pub fn print(&self, format: Format, is_prefixed: bool) -> io::Result<()> {
        let Self { pod, revision, text, is_shared } = self;
        match format {
            Format::Json => output::print(json!({"pod": pod, "revision": revision, "line": text})),
            Format::Text if is_prefixed => {
                output::print(format_args!("[{}] {text}", if *is_shared { revision } else { pod }))
            }
            Format::Text => output::print(text),
        }
    }
}
