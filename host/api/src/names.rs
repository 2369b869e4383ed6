//! The names of children, and the rules for names.

use md5::{Digest, Md5};

const MAX_LABEL: usize = 63;
const HASH: usize = 32;

/// A hash for naming and for noticing changes. It does not resist an attacker.
pub fn hash(content: impl AsRef<[u8]>) -> String {
    hex::encode(Md5::digest(content))
}

/// Joins a parent's name and a suffix as Knative does, hashing what would not fit in a DNS label.
pub fn child(parent: &str, suffix: &str) -> String {
    let head = |text: &str, length| text.chars().take(length).collect::<String>();
    let room = MAX_LABEL - HASH;
    if parent.len() + suffix.len() <= MAX_LABEL {
        format!("{parent}{suffix}")
    } else if suffix.len() < room {
        format!("{}{}{suffix}", head(parent, room - suffix.len()), hash(parent))
    } else {
        let long = format!("{}{}{suffix}", head(parent, room), hash(format!("{parent}{suffix}")));
        head(&long, MAX_LABEL).trim_end_matches(|last: char| !last.is_ascii_alphanumeric()).into()
    }
}

/// RFC 1123.
pub fn is_label(name: &str) -> bool {
    (1..=MAX_LABEL).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

/// RFC 1035, which a core Service's name must meet.
pub fn is_service_name(name: &str) -> bool {
    is_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase())
}

pub fn is_host(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether Kubernetes takes this as a label's value, or as the part of a key after its prefix.
pub fn is_label_value(value: &str) -> bool {
    let is_inner = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let ends = [value.bytes().next(), value.bytes().next_back()];
    value.len() <= MAX_LABEL
        && value.bytes().all(is_inner)
        && ends.iter().flatten().all(|byte| byte.is_ascii_alphanumeric())
}

/// Whether Kubernetes takes this as the key of a label or an annotation.
pub fn is_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_host) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn long_parents_are_hashed() {
        assert_eq!(child("hello", "-00001"), "hello-00001");
        let parent = "f".repeat(63);
        assert_eq!(child(&parent, "-deployment"), "ffffffffffffffffffff105d7597f637e83cc711605ac3ea4957-deployment");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn children_are_valid_and_distinct(parent in "[a-z][a-z0-9-]{0,60}[a-z]", generation in 1..i64::MAX) {
            let suffix = format!("-{generation:05}");
            let name = child(&parent, &suffix);
            prop_assert!(is_service_name(&name), "{name}");
            prop_assert_ne!(name, child(&format!("{parent}x"), &suffix));
        }

        #[test]
        fn any_suffix_fits_and_counts(parent in "[a-z][a-z0-9-]{0,60}[a-z]", suffix in "-[a-z0-9-]{0,61}[a-z]") {
            let name = child(&parent, &suffix);
            prop_assert!(is_service_name(&name), "{name}");
            prop_assert_ne!(name, child(&parent, &format!("{suffix}x")));
        }
    }
}
