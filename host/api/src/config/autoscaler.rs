use super::{Reader, rules};
use crate::{
    Entries,
    autoscaling::{KPA_CLASS, policy_name},
    keys, standby,
};

/// The keys of `config-autoscaler` that the host enforces. The rest belong to the policies.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub class: String,
    pub enable_scale_to_zero: bool,
    pub allow_zero_initial_scale: bool,
    pub initial_scale: u32,
    pub min_scale: u32,
    /// 0 for none.
    pub max_scale: u32,
    /// 0 for none.
    pub max_scale_limit: u32,
    pub standby: standby::Config,
    /// The whole map, for the policies.
    pub entries: Entries,
}

impl Autoscaler {
    pub(super) fn read(reader: &Reader) -> Self {
        let mut entries = reader.entries.clone();
        entries.remove("_example");
        let config = Self {
            class: reader.get(&["pod-autoscaler-class"], rules::TEXT).unwrap_or_else(|| KPA_CLASS.into()),
            enable_scale_to_zero: reader.get(&["enable-scale-to-zero"], rules::BOOLEAN).unwrap_or(true),
            allow_zero_initial_scale: reader.get(&["allow-zero-initial-scale"], rules::BOOLEAN).unwrap_or(false),
            initial_scale: reader.get(&["initial-scale"], rules::COUNT).unwrap_or(1),
            min_scale: reader.get(&["min-scale"], rules::COUNT).unwrap_or(0),
            max_scale: reader.get(&["max-scale"], rules::COUNT).unwrap_or(0),
            max_scale_limit: reader.get(&["max-scale-limit"], rules::COUNT).unwrap_or(0),
            standby: standby::Config::read(reader),
            entries,
        };
        if config.initial_scale == 0 && !config.allow_zero_initial_scale {
            reader.refuse(&["initial-scale"], "at least 1 unless allow-zero-initial-scale is true");
        }
        if config.max_scale != 0 && config.max_scale < config.min_scale {
            reader.refuse(&["max-scale"], format_args!("0 or at least min-scale, which is {}", config.min_scale));
        }
        if config.max_scale_limit != 0 && config.max_scale > config.max_scale_limit {
            reader.refuse(&["max-scale"], format_args!("at most max-scale-limit, which is {}", config.max_scale_limit));
        }
        config
    }

    /// The mode for a new Revision. The operator's default leaves alone a revision that would never stand by.
    pub fn standby_mode(&self, annotations: &Entries) -> Option<standby::Mode> {
        let standby::Settings { mode, duration } = self.standby.settings(annotations);
        let min_scale = keys::MIN_SCALE.get(annotations).and_then(|count| rules::COUNT.parse(count.trim()));
        let reaches_zero = self.enable_scale_to_zero
            && min_scale.unwrap_or(self.min_scale) == 0
            && policy_name(self.class_of(annotations)) != "hpa";
        mode.filter(|_| annotations.contains_key(standby::MODE) || (reaches_zero && !duration.is_zero()))
    }

    /// The class of a revision with these annotations.
    pub fn class_of<'a>(&'a self, annotations: &'a Entries) -> &'a str {
        keys::SCALING_CLASS.get(annotations).unwrap_or(&self.class)
    }
}
