//! A parameter to vary, and the values that a range or a list stands for.

use ebb_api::{
    autoscaling::{KNATIVE_PREFIX, PREFIX},
    standby::{DURATION, MODE},
};

use crate::simulator::units::parse_duration;

/// A range is tried at no more than this many values, after its first.
const STEPS: u32 = 48;

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    /// The range or the list as it was written.
    pub written: String,
    /// Empty if only the name was given.
    pub values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    None,
    Percent,
    Seconds,
}

impl Parameter {
    /// From `NAME`, `NAME=LOW..HIGH` or `NAME=A,B,C`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some((name, written)) = text.split_once('=') else {
            return Ok(Self { name: short_name(text)?, written: String::new(), values: Vec::new() });
        };
        let values = match written.split_once("..") {
            Some((low, high)) if !written.contains(',') => range(low.trim(), high.trim())?,
            _ => list(written)?,
        };
        Ok(Self { name: short_name(name)?, written: written.into(), values })
    }
}

/// The name without a prefix for scaling, if it can be part of an annotation's key.
pub fn short_name(key: &str) -> Result<String, String> {
    let name = key.strip_prefix(PREFIX).or(key.strip_prefix(KNATIVE_PREFIX)).unwrap_or(key);
    let is_inside = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let is_valid = (1..=63).contains(&name.len()) && name.chars().all(is_inside);
    if name == "class" {
        Err("the class is the policy itself; to name a file's Plugin, write NAME=FILE for the policy".into())
    } else if [MODE, DURATION].contains(&name) || is_valid && name.trim_matches(['-', '_', '.']) == name {
        Ok(name.into())
    } else {
        Err(format!("{key:?} cannot be the name of a parameter"))
    }
}

fn list(text: &str) -> Result<Vec<String>, String> {
    let mut values = Vec::new();
    for value in text.split(',').map(|value| value.trim().to_owned()) {
        if value.is_empty() || value.contains("..") {
            return Err("it must have either one range, such as 10s..5m, or a list, such as 10s,1m,5m".into());
        }
        if !values.contains(&value) {
            values.push(value);
        }
    }
    if values.len() < 2 {
        return Err("it needs a range, such as 10s..5m, or a list, such as 10s,1m,5m; one value goes in --set".into());
    }
    Ok(values)
}

fn range(first: &str, last: &str) -> Result<Vec<String>, String> {
    let ((low, low_unit), (high, unit)) = (quantity(first)?, quantity(last)?);
    if low_unit != unit && first != "0" {
        return Err(format!("{first} and {last} must both be numbers, both durations or both percentages"));
    }
    if low >= high {
        return Err(format!("a range must rise, but {first} is not below {last}"));
    }
    let is_whole = match unit {
        Unit::Seconds => low.fract() == 0.0 && high.fract() == 0.0 && high >= 6.0,
        _ => [first, last].iter().all(|end| end.trim_end_matches('%').parse::<i64>().is_ok()),
    };
    let finest: f64 = match unit {
        _ if is_whole => 1.0,
        Unit::Seconds => 1e-3,
        _ => 1e-9,
    };
    // A wide range has its values in even ratios, since 10 differs from 20 more than 110 does from 120.
    let is_wide = low >= 0.0 && high >= 8.0 * low && (high - low) / finest > STEPS.into();
    let at = |step: u32| {
        let (share, offset) = (f64::from(step) / f64::from(STEPS), if low == 0.0 { high / 30.0 } else { 0.0 });
        let even_ratios = (low + offset) * ((high + offset) / (low + offset)).powf(share) - offset;
        if is_wide { even_ratios } else { low + share * (high - low) }
    };
    let rounded = |step: u32| {
        let gap = at(step) - at(step - 1);
        let decimal = 10_f64.powf(gap.log10().floor());
        let round = if unit == Unit::Seconds && gap >= 60.0 { 60.0 } else { decimal.max(finest) };
        ((at(step) / round).round() * round).clamp(low, high)
    };
    let numbers = [low].into_iter().chain((1..STEPS).map(rounded)).chain([high]);
    let mut values = Vec::from_iter(numbers.map(|number| spell(number, unit)));
    values.dedup();
    Ok(values)
}

fn quantity(text: &str) -> Result<(f64, Unit), String> {
    let number = |text: &str| text.parse().ok().filter(|number: &f64| number.abs() < 1e15);
    let plain = number(text).map(|number| (number, Unit::None));
    let percent = || Some((number(text.strip_suffix('%')?)?, Unit::Percent));
    let duration = || Some((parse_duration(text)?.as_secs_f64(), Unit::Seconds));
    let error = || format!("{text:?} is no number, duration or percentage; words go in a list, such as one,other");
    plain.or_else(percent).or_else(duration).ok_or_else(error)
}

fn spell(number: f64, unit: Unit) -> String {
    // Without the noise in a float's last digits, and without a sign on zero.
    let short = |number: f64| format!("{number:.9}").parse().unwrap_or(number) + 0.0;
    let number = short(number);
    match unit {
        Unit::None => number.to_string(),
        Unit::Percent => format!("{number}%"),
        Unit::Seconds if number.fract() != 0.0 => format!("{}ms", short(number * 1000.0)),
        Unit::Seconds if number > 0.0 && number % 60.0 == 0.0 => format!("{}m", number / 60.0),
        Unit::Seconds => format!("{number}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_keeps_its_ends_and_its_kind_of_value() {
        for (text, begins, ends) in [
            ("a=0..3", "0 1 2 3", "3"),
            ("a=-1..1", "-1 0 1", "1"),
            ("a=1..1000", "1 2 3", "700 900 1000"),
            ("a=0.5..1", "0.5 0.51 0.52", "0.99 1"),
            ("a=1.0..2", "1 1.02 1.04", "2"),
            ("a=0%..20%", "0% 1% 2%", "19% 20%"),
            ("a=6s..1h", "6s 7s 8s", "53m 60m"),
            ("a=0..10m", "0s 1s 3s", "10m"),
            ("a=1s..2s", "1s 1020ms", "1980ms 2s"),
            ("autoscaling.knative.dev/a=one, other,one", "one other", "other"),
        ] {
            let parameter = Parameter::parse(text).unwrap();
            let values = parameter.values.join(" ");
            assert!(parameter.name == "a" && values.starts_with(begins) && values.ends_with(ends), "{text}: {values}");
        }
    }

    #[test]
    fn each_mistake_has_its_message() {
        for (text, expected) in [
            ("a=5..5", "must rise"),
            ("a=1..5s", "both durations"),
            ("a=1..inf", "\"inf\" is no number"),
            ("a=1..", "\"\" is no number"),
            ("a=1,5..9", "either one range"),
            ("a=5", "one value goes in --set"),
            ("a b=1,2", "cannot be the name"),
            ("class=kpa,hpa", "the class is the policy"),
        ] {
            let message = Parameter::parse(text).err().unwrap();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
