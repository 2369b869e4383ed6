//! The annotations that choose and configure a revision's policies.

use jiff::Timestamp;

use crate::{
    Entries,
    autoscaling::{Bounds, CLASS, PolicySelection, RECORD_UNTIL, SHADOW, SHADOW_PREFIX},
    config::Autoscaler,
    faults::{Faults, Path},
    serving::Service,
};

/// Asks the policy to check a revision's annotations, given its `containerConcurrency`, and to report at the path.
pub type CheckPolicy<'a> = &'a dyn Fn(&Entries, u32, &Path);

pub struct ScalingValidator<'a> {
    pub config: &'a Autoscaler,
    pub check_policy: CheckPolicy<'a>,
    pub faults: &'a Faults,
}

impl ScalingValidator<'_> {
    /// `service` holds the overrides. Each fault is reported where its annotation was written.
    pub fn annotations(&self, revision: &Entries, service: &Entries, concurrency_limit: u32, path: &Path) {
        let PolicySelection { live, shadow, .. } = PolicySelection::of(self.config, revision, service);
        let service_path = self.faults.root().field("metadata.annotations");
        for (annotations, is_shadow) in [(Some(live), false), (shadow, true)] {
            let Some(annotations) = annotations else { continue };
            let written_at = |key: &str| {
                let ebb_key = PolicySelection::ebb_key(key, is_shadow);
                let is_chosen_by_service = service.contains_key(&PolicySelection::ebb_key(CLASS, is_shadow));
                match (service.contains_key(&ebb_key), revision.contains_key(&ebb_key), revision.contains_key(key)) {
                    (true, ..) => service_path.at(ebb_key),
                    (_, true, _) => path.at(ebb_key),
                    (_, _, true) => path.at(key),
                    _ if is_chosen_by_service => service_path.at(ebb_key),
                    _ => path.at(if is_shadow { &ebb_key } else { key }),
                }
                .into_text()
            };
            let path = path.with_element_paths(&written_at);
            Bounds::read(&annotations, self.config, &path);
            (self.check_policy)(&annotations, concurrency_limit, &path);
        }
    }

    /// Checks the template's annotations once more with the Service's overrides applied, if those change anything.
    pub fn service_overrides(&self, service: &Service, old: Option<&Service>) {
        let annotations = |service: &Service| {
            let template = service.spec.template.metadata.as_ref().and_then(|metadata| metadata.annotations.clone());
            (template.unwrap_or_default(), service.metadata.annotations.clone().unwrap_or_default())
        };
        let effect = |(revision, overrides): &(Entries, Entries)| {
            let selection = PolicySelection::of(self.config, revision, overrides);
            (selection.live, selection.shadow)
        };
        let (given, limit) = (annotations(service), service.spec.template.spec.concurrency_limit());
        if let Some(key) = given.0.keys().chain(given.1.keys()).find(|key| key.starts_with(SHADOW_PREFIX))
            && effect(&given).1.is_none()
        {
            self.faults.root().warn(format_args!("{key} has no effect, since {SHADOW} names no policy"));
        }
        if let Some(time) = given.1.get(RECORD_UNTIL).filter(|time| time.parse::<Timestamp>().is_err()) {
            let path = self.faults.root().field("metadata.annotations").at(RECORD_UNTIL);
            path.ignore(&format!("{time:?} is no time such as 2030-01-31T12:00:00Z"));
        }
        let is_overridden = effect(&given) != effect(&(given.0.clone(), Entries::new()));
        let is_changed = old.is_none_or(|old| {
            old.spec.template != service.spec.template || effect(&annotations(old)) != effect(&given)
        });
        if is_overridden && is_changed {
            self.annotations(
                &given.0,
                &given.1,
                limit,
                &self.faults.root().field("spec.template.metadata.annotations"),
            );
        }
    }
}
