//! A template's standby.

use crate::{
    Entries,
    autoscaling::policy_name,
    config::Autoscaler,
    faults::Path,
    keys,
    serving::RevisionSpec,
    standby::{DURATION, MODE},
};

/// `path` is that of the annotations. The operator's default is never refused: it applies where it can.
pub fn check(annotations: &Entries, spec: &RevisionSpec, config: &Autoscaler, path: &Path) {
    let settings = config.standby.checked_settings(annotations, path);
    if let Some(asked) = config.standby.exceeds_cap(annotations) {
        let cap = settings.duration;
        path.at(DURATION).warn(format_args!("{asked:?} is cut to {cap:?} by max-standby-for in config-autoscaler"));
    }
    if annotations.contains_key(DURATION) && !annotations.contains_key(MODE) && settings.mode.is_none() {
        path.at(DURATION).ignore(&format!("add {MODE}: paused or stopped"));
    }
    if settings.mode.is_none() || !annotations.contains_key(MODE) {
        return;
    }
    let min_scale =
        keys::MIN_SCALE.find(annotations).filter(|(_, count)| count.trim().parse::<u32>().is_ok_and(|n| n > 0));
    if let Some(obstacle) = spec.standby_obstacle(annotations) {
        path.at(MODE).refuse(format_args!("cannot work, because {obstacle}"));
    } else if let Some((key, _)) = min_scale {
        path.at(MODE)
            .refuse(format_args!("cannot work, because with {key} the count is never zero; remove one of them"));
    } else if keys::SCALING_CLASS.get(annotations).map(policy_name) == Some("hpa") {
        path.at(MODE).refuse("cannot work, because a HorizontalPodAutoscaler never scales to zero");
    } else if !config.enable_scale_to_zero {
        path.at(MODE).ignore("enable-scale-to-zero is false in config-autoscaler");
    }
}
