//! Versions of releases, and the moves between them.

use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: Option<u16>,
}

impl Version {
    /// How many minor versions this is after `other`. `None` if their major versions differ.
    pub fn minors_after(self, other: Self) -> Option<i32> {
        (self.major == other.major).then(|| i32::from(self.minor) - i32::from(other.minor))
    }
}

impl FromStr for Version {
    type Err = ();

    /// `X.Y` or `X.Y.Z`, perhaps after a `v`.
    fn from_str(text: &str) -> Result<Self, ()> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split('.').map(str::parse);
        match numbers.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self { major, minor, patch: None }),
            Ok(&[major, minor, patch]) => Ok(Self { major, minor, patch: Some(patch) }),
            _ => Err(()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(formatter, ".{patch}"))
    }
}

/// Both are as a status shows them. A name that is no version, as custom manifests may have, restricts nothing.
pub fn check_move(installed: &str, wanted: &str) -> Result<(), String> {
    let prefix = if wanted.starts_with("ebb-") { "ebb-" } else { "" };
    let parse = |text: &str| text.strip_prefix(prefix)?.parse::<Version>().ok();
    let Some((from, to)) = parse(installed).zip(parse(wanted)) else { return Ok(()) };
    match to.minors_after(from) {
        Some(distance) if distance.abs() > 1 => {
            let next = format!("{prefix}{}.{}", from.major, i32::from(from.minor) + distance.signum());
            Err(format!(
                "{installed} is installed, and {wanted} is more than one minor version away. Go to {next} first."
            ))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::check_move;

    #[test]
    fn a_move_spans_one_minor_version() {
        for (from, to) in [("", "1.23.0"), ("1.22.2", "1.23.0"), ("ebb-0.4.1", "ebb-0.3"), ("custom", "1.21.0")] {
            assert_eq!(check_move(from, to), Ok(()));
        }
        assert!(check_move("ebb-0.4.1", "ebb-0.2").unwrap_err().ends_with("Go to ebb-0.3 first."));
        assert!(check_move("1.21.4", "1.23.0").unwrap_err().ends_with("Go to 1.22 first."));
    }
}
