//! Reads the kinds of parameters that several strategies have.

use std::time::Duration;

use ebb_sdk::rollout::Parameters;

/// Reads a duration of at least a second, as whole seconds.
pub fn seconds<'a>(parameters: &mut Parameters<'a>, name: &'a str, default: u32) -> u32 {
    let duration = parameters.duration(name);
    if duration.is_some_and(|duration| duration < Duration::from_secs(1)) {
        parameters.refuse(name, "must be at least 1s");
    }
    duration.map_or(default, |duration| duration.as_secs().try_into().unwrap_or(u32::MAX))
}

/// Reads a percentage, as a fraction.
pub fn fraction<'a>(parameters: &mut Parameters<'a>, name: &'a str, default: f64) -> f64 {
    let percent = parameters.parse(name, |text| {
        let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        percent.filter(|percent| (0.0..=100.0).contains(percent)).ok_or("must be from 0% to 100%, such as 0.5%")
    });
    percent.map_or(default, |percent| percent / 100.0)
}
