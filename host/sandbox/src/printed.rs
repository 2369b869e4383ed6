//! Keeps the end of what a plugin prints, which is where it says why it is about to trap.

use std::cell::RefCell;

const KEPT_BYTES: usize = 4096;

thread_local! {
    static CAPTURED: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `calls`, and also returns what plugins printed on this thread meanwhile: the last 4 KiB of each call.
pub fn capture<T>(calls: impl FnOnce() -> T) -> (T, String) {
    let outer = CAPTURED.replace(Some(String::new()));
    let result = calls();
    (result, CAPTURED.replace(outer).unwrap_or_default())
}

impl Drop for Printed {
    fn drop(&mut self) {
        CAPTURED.with_borrow_mut(|text| text.as_mut().map(|text| text.push_str(&String::from_utf8_lossy(&self.0))));
    }
}

#[derive(Default)]
pub struct Printed(Vec<u8>);

impl Printed {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
    }

    /// Says why the plugin trapped, given what the runtime saw.
    pub fn explain(&self, trap: &str) -> String {
        let text = String::from_utf8_lossy(&self.0);
        if let Some((location, message)) =
            text.rsplit_once("panicked at ").and_then(|(_, panic)| panic.split_once(":\n"))
        {
            let message = message.split_once("\nnote: ").map_or(message, |(message, _)| message);
            return format!("{} (panic at {location})", message.trim());
        }
        match text.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("note: ")) {
            // This is how an interpreter ends after an uncaught exception.
            Some(line) if trap.starts_with("Exited with") => line.into(),
            Some(line) => format!("{trap}, after printing: {line}"),
            None => trap.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn explains_a_trap() {
        for (text, expected) in [
            ("", "trap"),
            ("Traceback:\n  line 3\nValueError: no\n\n", "trap, after printing: ValueError: no"),
            ("hello\nthread 'a' panicked at src/lib.rs:1:2:\nno\nnote: run with", "no (panic at src/lib.rs:1:2)"),
        ] {
            assert_eq!(Printed(text.into()).explain("trap"), expected);
        }
    }

    #[test]
    fn keeps_only_the_end() {
        let mut printed = Printed::default();
        printed.push(&[b'a'; 3 * KEPT_BYTES]);
        printed.push(b"end");
        assert_eq!(printed.0.len(), KEPT_BYTES);
        assert!(printed.0.ends_with(b"aend"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_output_leaves_its_end_and_an_explanation(
            pieces in vec(("(panicked at |:\n|\nnote: |\n|é| ){0,4}", 0..400_usize), 0..4),
        ) {
            let (mut printed, mut whole) = (Printed::default(), String::new());
            for (piece, count) in pieces {
                let text = piece.repeat(count);
                printed.push(text.as_bytes());
                whole.push_str(&text);
            }
            prop_assert_eq!(printed.0.len(), whole.len().min(KEPT_BYTES));
            prop_assert!(whole.as_bytes().ends_with(&printed.0));
            prop_assert!(!printed.explain("Exited with 1").trim().is_empty());
        }
    }
}
