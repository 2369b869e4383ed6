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
}
