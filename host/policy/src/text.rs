//! Makes a policy's text fit for a status or a terminal.

use ebb_sandbox::autoscaler::Fault;

const MAX_TEXT_BYTES: usize = 256;

/// In one short line.
pub fn describe_faults(faults: &[Fault]) -> String {
    short_line(Vec::from_iter(faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message))).join("; "))
}

pub fn short_line(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    if text.contains(char::is_control) { text.replace(char::is_control, " ") } else { text }
}
