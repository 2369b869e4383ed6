//! Durations as Kubernetes and Knative spell them.

use std::time::Duration;

/// Parses a duration in Go's notation, such as `90s`, `1m30s` or `1.5h`.
///
/// The units are `ns`, `us` (or `µs`), `ms`, `s`, `m` and `h`; only `0` needs none. Returns `None` for anything else,
/// and for a negative duration or one over Go's limit of about 292 years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let in_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0_i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !in_number(character))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        total = total.checked_add(nanoseconds(number, unit)?)?;
        rest = tail;
        if rest.is_empty() {
            return (total == 0 || !text.starts_with('-')).then(|| Duration::from_nanos(total.unsigned_abs()));
        }
    }
}

fn nanoseconds(number: &str, unit: &str) -> Option<i64> {
    let unit: i64 = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let whole: i64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    // In integers, so that `0.1m` is exactly six seconds.
    let fraction = fraction.bytes().rfold(0, |sum, digit| (sum + i64::from(digit - b'0') * unit) / 10);
    whole.checked_mul(unit)?.checked_add(fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_gos_notation() {
        for (text, milliseconds) in [
            ("0", 0),
            ("-0s", 0),
            ("+5s", 5_000),
            ("1m30s", 90_000),
            ("1.5h", 5_400_000),
            ("0.1m", 6_000),
            (".5s", 500),
            ("5.s", 5_000),
            ("1ms1000us1000µs1000000ns", 4),
            ("1.000000000000000000000000001s", 1_000),
        ] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(milliseconds)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "-", "60", "s", ".s", "1d", "1S", "-1s", "1m30", "1m 30s", " 1s", "1.2.3s", "1e3s", "9999999h"]
        {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
