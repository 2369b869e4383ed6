//! Kubernetes quantities, read closely enough to compare them.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1_u64 << 10) as f64),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
    ("Pi", (1_u64 << 50) as f64),
    ("Ei", (1_u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

pub const EXPECTED: &str = "a quantity such as 250m, 2 or 512Mi";

/// In billionths, which is the precision that Kubernetes keeps. `None` unless it is a quantity of at least zero.
pub fn nanos(text: &str) -> Option<u128> {
    let (number, scale) =
        SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale))).unwrap_or((text, 1.0));
    let value = number.parse::<f64>().ok().filter(|value| value.is_finite() && *value >= 0.0)?;
    Some((value * scale * 1e9).round() as u128)
}

/// A container's limit on a resource, in billionths. A limit of 0 is none.
pub fn limit(container: &k8s_openapi::api::core::v1::Container, resource: &str) -> Option<u128> {
    nanos(&container.resources.as_ref()?.limits.as_ref()?.get(resource)?.0).filter(|limit| *limit > 0)
}

/// From billionths to units, rounding up.
pub fn whole(nanos: u128) -> u64 {
    nanos.div_ceil(1_000_000_000).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::nanos;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (one, other) in [("0.5", "500m"), ("0.1", "100m"), ("1024Mi", "1Gi"), ("0.5Gi", "512Mi"), ("1e3", "1k")] {
            assert_eq!(nanos(one).unwrap(), nanos(other).unwrap(), "{one} and {other}");
        }
        for text in ["", "Mi", "1MB", "1 Gi", "-1", "inf", "NaN"] {
            assert_eq!(nanos(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_suffix_scales_the_number(number in 0..1_000_000_u128, power in 0..7_u32, is_binary in any::<bool>()) {
            let (base, suffixes) = match is_binary {
                true => (1024_u128, ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
                false => (1000, ["", "k", "M", "G", "T", "P", "E"]),
            };
            let exact = number * base.pow(power) * 1_000_000_000;
            let read = nanos(&format!("{number}{}", suffixes[power as usize])).unwrap();
            prop_assert!(read.abs_diff(exact) <= exact / 1_000_000_000_000_000);
        }

        #[test]
        fn only_a_number_of_at_least_zero_is_a_quantity(
            text in r"[-+]?(0|1|\.|e308|e-400|99999999999999999999|inf|NaN|é| ){0,3}(Ki|Ei|E|m|n|µ)?",
        ) {
            if let Some(amount) = nanos(&text) {
                prop_assert!(text.is_ascii() && text.bytes().any(|byte| byte.is_ascii_digit()));
                prop_assert!(amount == 0 || !text.starts_with('-'));
            }
        }
    }
}
