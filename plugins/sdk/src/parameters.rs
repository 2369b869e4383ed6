//! Reads a policy's or a strategy's parameters, and finds the wrong and the misspelt.

use std::{
    fmt::Display,
    ops::{Bound, RangeBounds},
    str::FromStr,
    time::Duration,
};

use crate::{
    Entries, Fault,
    bindings::{autoscaler::exports::ebb::plugin::policy, rollout::exports::ebb::plugin::strategy},
    parse_duration,
};

const KNATIVE_PREFIX: &str = "autoscaling.knative.dev/";

/// The settings of one world's plugins.
pub trait WorldSettings {
    /// How the keys of the parameters' annotations begin.
    const PREFIX: &str;
    /// What such a plugin is called.
    const NOUN: &str;

    /// The annotations, and the configuration.
    fn entries(&self) -> (&Entries, &Entries);
}

impl WorldSettings for policy::Settings {
    const PREFIX: &str = "autoscaling.ebb.dev/";
    const NOUN: &str = "policy";

    fn entries(&self) -> (&Entries, &Entries) {
        (&self.parameters, &self.configuration)
    }
}

impl WorldSettings for strategy::Settings {
    const PREFIX: &str = "rollout.ebb.dev/";
    const NOUN: &str = "strategy";

    fn entries(&self) -> (&Entries, &Entries) {
        (&self.parameters, &self.configuration)
    }
}

/// A plugin's parameters, by their names without a prefix.
///
/// For a policy, the value of NAME is the annotation `autoscaling.ebb.dev/NAME`, or else `autoscaling.knative.dev/NAME`.
/// For a strategy, it is the annotation `rollout.ebb.dev/NAME`. Without an annotation, it is the key NAME in the
/// configuration of the `Plugin`. Each reader returns `None` if the parameter is unset or wrong, and in the second case
/// records a fault.
pub struct Parameters<'a, S = policy::Settings> {
    settings: &'a S,
    read: Vec<&'a str>,
    faults: Vec<Fault>,
}

impl<'a, S: WorldSettings> Parameters<'a, S> {
    pub(crate) fn new(settings: &'a S) -> Self {
        Self { settings, read: Vec::new(), faults: Vec::new() }
    }

    /// Everything that the host passed.
    pub fn settings(&self) -> &'a S {
        self.settings
    }

    /// Reads any text.
    pub fn text(&mut self, name: &'a str) -> Option<&'a str> {
        self.read.push(name);
        self.find(name).map(|(_, value)| value.trim())
    }

    /// Reads a number of any type, within a range such as `1..=100` or `0.1..`.
    pub fn number<T>(&mut self, name: &'a str, range: impl RangeBounds<T>) -> Option<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.parse(name, |text| {
            // Floats also parse from "inf" and "NaN".
            let number = text.parse().ok().filter(|_| text.parse().is_ok_and(f64::is_finite));
            let kind = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
            number.filter(|number| range.contains(number)).ok_or_else(|| format!("must be {kind}{}", words(&range)))
        })
    }

    /// Reads a duration such as `90s` or `1h30m`.
    pub fn duration(&mut self, name: &'a str) -> Option<Duration> {
        self.parse(name, |text| parse_duration(text).ok_or("must be a duration such as 90s or 1h30m"))
    }

    /// Reads a value with a parser, whose error says what would be right.
    pub fn parse<T, E: Display>(&mut self, name: &'a str, parser: impl FnOnce(&'a str) -> Result<T, E>) -> Option<T> {
        let text = self.text(name)?;
        parser(text).map_err(|error| self.refuse(name, format_args!("{error}, not \"{text:.64}\""))).ok()
    }

    /// Records a fault, such as that a parameter is missing or contradicts another.
    pub fn refuse(&mut self, name: &str, message: impl Display) {
        let key = self.find(name).map_or_else(|| format!("{}{name}", S::PREFIX), |(key, _)| key.clone());
        self.report(Fault { key, message: message.to_string() });
    }

    /// Records a fault in something that was read straight from [`settings`](Self::settings).
    pub fn report(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    fn find(&self, name: &str) -> Option<&'a (String, String)> {
        let (parameters, configuration) = self.settings.entries();
        [(S::PREFIX, parameters), (KNATIVE_PREFIX, parameters), ("", configuration)]
            .into_iter()
            .find_map(|(prefix, entries)| entries.iter().find(|(key, _)| key.strip_prefix(prefix) == Some(name)))
    }

    pub(crate) fn into_faults(mut self) -> Vec<Fault> {
        let names = |prefix| self.settings.entries().0.iter().filter_map(move |(key, _)| key.strip_prefix(prefix));
        // The host gives a twin under Knative's prefix to each name that its fallback policy reads.
        let is_known = |name: &&str| self.read.contains(name) || names(KNATIVE_PREFIX).any(|twin| twin == *name);
        for name in names(S::PREFIX).filter(|name| !is_known(name)) {
            let message = match &self.read[..] {
                [] => format!("is not a parameter of this {}", S::NOUN),
                read => format!("is not a parameter of this {}, which has {}", S::NOUN, read.join(", ")),
            };
            self.faults.push(Fault { key: format!("{}{name}", S::PREFIX), message });
        }
        self.faults
    }
}

fn words<T: Display>(range: &impl RangeBounds<T>) -> String {
    let side = |bound: Bound<&T>, included, excluded| match bound {
        Bound::Included(limit) => Some(format!(" {included} {limit}")),
        Bound::Excluded(limit) => Some(format!(" {excluded} {limit}")),
        Bound::Unbounded => None,
    };
    let sides = [side(range.start_bound(), "of at least", "above"), side(range.end_bound(), "of at most", "below")];
    Vec::from_iter(sides.into_iter().flatten()).join(" and")
}

#[cfg(test)]
mod tests {
    use super::{policy::Settings, *};

    fn faults(settings: &Settings) -> Vec<String> {
        let mut parameters = Parameters::new(settings);
        parameters.number("spare", 0..=9_u32);
        parameters.number("share", 0.5..);
        parameters.duration("hold");
        parameters.into_faults().iter().map(|fault| format!("{}: {}", fault.key, fault.message)).collect()
    }

    #[test]
    fn every_wrong_value_and_unknown_name_is_a_fault() {
        assert_eq!(faults(&Settings::with(&[("spare", "9"), ("share", " 0.5\n"), ("hold", "1m")])), [""; 0]);
        assert_eq!(
            faults(&Settings::with(&[("spare", "1.5"), ("share", "inf"), ("hold", "60"), ("spar", "1")])),
            [
                "autoscaling.ebb.dev/spare: must be a whole number of at least 0 and of at most 9, not \"1.5\"",
                "autoscaling.ebb.dev/share: must be a number of at least 0.5, not \"inf\"",
                "autoscaling.ebb.dev/hold: must be a duration such as 90s or 1h30m, not \"60\"",
                "autoscaling.ebb.dev/spar: is not a parameter of this policy, which has spare, share, hold",
            ]
        );
    }

    #[test]
    fn annotation_overrides_the_operators_default() {
        let mut settings = Settings::with(&[("window", "6s")]);
        settings.configuration.push(("spare".into(), "3".into()));
        assert_eq!(Parameters::new(&settings).text("spare"), Some("3"));
        settings.parameters.extend(["spare", "window"].map(|name| (format!("{KNATIVE_PREFIX}{name}"), "4".into())));
        assert_eq!(Parameters::new(&settings).text("spare"), Some("4"));
        assert_eq!(faults(&settings), [""; 0]);
    }
}
