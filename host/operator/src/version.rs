//! Versions of releases, and how far apart an upgrade or a downgrade may go.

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

/// Refuses to skip a minor version. Both arguments are as `status.version` shows them. Custom manifests may have any
/// name as their version, and such a name restricts nothing.
pub fn check_version_skew(installed: &str, wanted: &str) -> Result<(), String> {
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
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::{Version, check_version_skew};

    #[test]
    fn no_minor_version_may_be_skipped() {
        for (from, to) in [("", "1.23.0"), ("1.22.2", "1.23.0"), ("ebb-0.4.1", "ebb-0.3"), ("custom", "1.21.0")] {
            assert_eq!(check_version_skew(from, to), Ok(()));
        }
        assert!(check_version_skew("ebb-0.4.1", "ebb-0.2").unwrap_err().ends_with("Go to ebb-0.3 first."));
        assert!(check_version_skew("1.21.4", "1.23.0").unwrap_err().ends_with("Go to 1.22 first."));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_version_reads_as_it_prints(text in r"v?(0|1|07|65535|65536|-1|é)(\.(0|1|23|65535|65536|é)?){0,3}") {
            if let Ok(version) = text.parse::<Version>() {
                prop_assert_eq!(version.to_string().parse::<Version>(), Ok(version));
                prop_assert_eq!(text.split('.').count(), 2 + usize::from(version.patch.is_some()));
            }
        }

        #[test]
        fn following_the_advice_reaches_the_wanted_version(from in 0..6_u16, to in 0..6_u16, base in select(vec![0_u16, 65_530])) {
            let (mut installed, wanted) = (format!("ebb-1.{}", base + from), format!("ebb-1.{}", base + to));
            for _ in 1..from.abs_diff(to) {
                let advice = check_version_skew(&installed, &wanted).unwrap_err();
                let next = advice.rsplit(' ').nth(1).unwrap();
                prop_assert!(check_version_skew(&installed, next).is_ok());
                installed = next.to_owned();
            }
            prop_assert!(check_version_skew(&installed, &wanted).is_ok());
        }
    }
}
