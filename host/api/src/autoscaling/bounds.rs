//! The limits on a revision's pod count, which hold whatever its policy says.

use crate::{
    Entries,
    config::{Autoscaler, Reader, rules},
    faults::Path,
    keys,
};

/// From one revision's annotations, with the defaults of `config-autoscaler`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounds {
    pub min: u32,
    pub max: Option<u32>,
    pub initial: u32,
}

impl Bounds {
    /// Reports each faulty annotation at `path`, and returns bounds that are consistent regardless.
    pub fn read(annotations: &Entries, config: &Autoscaler, path: &Path) -> Self {
        let reader = Reader::new(annotations, path);
        let min = reader.get(keys::MIN_SCALE.0, rules::COUNT);
        let max = reader.get(keys::MAX_SCALE.0, rules::COUNT);
        let initial = reader.get(keys::INITIAL_SCALE.0, rules::COUNT);

        let limit = config.max_scale_limit;
        if limit != 0 && max.is_some_and(|max| !(1..=limit).contains(&max)) {
            reader.refuse(keys::MAX_SCALE.0, format!("from 1 to {limit}, the max-scale-limit of config-autoscaler"));
        }
        if let Some((min, _)) = min.zip(max).filter(|(min, max)| *max != 0 && max < min) {
            reader.refuse(keys::MAX_SCALE.0, format!("0 or at least min-scale, which is {min}"));
        }
        if initial == Some(0) && !config.allow_zero_initial_scale {
            reader.refuse(keys::INITIAL_SCALE.0, "at least 1 unless config-autoscaler sets allow-zero-initial-scale");
        }

        let max = [max.unwrap_or(config.max_scale), limit].into_iter().filter(|max| *max != 0).min();
        let capped = |count: u32| count.min(max.unwrap_or(u32::MAX));
        Self {
            min: capped(min.unwrap_or(config.min_scale).max(u32::from(!config.enable_scale_to_zero))),
            max,
            initial: capped(initial.unwrap_or(config.initial_scale)),
        }
    }
}
