//! Finds everything that is wrong with an object, after defaulting.
//!
//! A part that an update leaves alone is not checked again. Otherwise a stricter setting would block every edit to
//! an older object, the removal of its finalizers included.

mod access;
mod build;
mod container;
mod fields;
mod ingress;
mod isolation;
mod metadata;
mod plugin;
mod pod;
mod probe;
mod routing;
mod scaling;
mod size;
mod standby;
#[cfg(test)]
mod tests;
mod traffic;
mod volume;
mod wasm;

pub use ingress::check as check_ingress;
use kube::{ResourceExt, api::ObjectMeta};
pub use plugin::check as check_plugin;
pub(crate) use volume::is_common_volume_field;

pub use self::scaling::CheckPolicy;
use self::{scaling::ScalingValidator, size::SizeViolations};
use crate::{
    Entries,
    autoscaling::{PREFIX, PodAutoscaler},
    build::{Inputs, REBUILD},
    config::Config,
    domains::DomainMapping,
    faults::{Faults, Path},
    keys, names,
    serving::{Configuration, Revision, RevisionSpec, RevisionTemplate, Route, Service},
};

pub struct Validator<'a> {
    pub config: &'a Config,
    pub check_policy: CheckPolicy<'a>,
    pub faults: &'a Faults,
}

impl Validator<'_> {
    pub fn service(&self, service: &Service, old: Option<&Service>) {
        let root = self.faults.root();
        let mut without_overrides = service.metadata.clone();
        without_overrides
            .annotations
            .iter_mut()
            .for_each(|annotations| annotations.retain(|key, _| !key.starts_with(PREFIX)));
        metadata::parent(&without_overrides, old.map(|old| &old.metadata), &root.field("metadata"));
        if service.spec.is_manual(&service.metadata) {
            let was_manual = old.filter(|old| old.spec.is_manual(&old.metadata));
            access::refuse_all(&service.metadata, was_manual.map(|old| &old.metadata), &root.field("metadata"));
            routing::refuse_all(&service.metadata, was_manual.map(|old| &old.metadata), &root.field("metadata"));
            if old.is_some_and(|old| !service.spec.traffic.is_empty() && old.spec.traffic != service.spec.traffic) {
                root.field("spec.traffic").ignore("the Service is manual; change its Route");
            }
            return self.scaling().service_overrides(service, old);
        }
        // The spec of a manual Service has never been checked.
        let old = old.filter(|old| !old.spec.is_manual(&old.metadata));
        access::on_service(&service.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        access::in_service_template(service, old, &root.field("spec.template.metadata"));
        routing::on_route(&service.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        size::check(service, old, SizeViolations::service, &root);
        self.template(&service.spec.template, old.map(|old| &old.spec.template), &service.metadata);
        self.build([Some(service), old].map(|service| Some((service?.build_inputs(), &service?.spec.template))));
        self.scaling().service_overrides(service, old);
        if old.is_none_or(|old| old.spec.traffic != service.spec.traffic) {
            traffic::check(&service.spec.traffic, traffic::Owner::Service, &root.field("spec.traffic"));
        }
    }

    pub fn configuration(&self, configuration: &Configuration, old: Option<&Configuration>) {
        let path = self.faults.root().field("metadata");
        metadata::parent(&configuration.metadata, old.map(|old| &old.metadata), &path);
        access::on_child(&configuration.metadata, old.map(|old| &old.metadata), &path);
        access::in_configuration_template(configuration, old, &self.faults.root().field("spec.template.metadata"));
        routing::refuse_all(&configuration.metadata, old.map(|old| &old.metadata), &path);
        size::check(configuration, old, SizeViolations::configuration, &self.faults.root());
        self.template(&configuration.spec.template, old.map(|old| &old.spec.template), &configuration.metadata);
        self.build([Some(configuration), old].map(|one| Some((one?.build_inputs(), &one?.spec.template))));
        if configuration.annotations().contains_key(REBUILD) {
            path.field("annotations").at(REBUILD).ignore("on a Configuration, write it in the template");
        }
    }

    pub fn route(&self, route: &Route, old: Option<&Route>) {
        let root = self.faults.root();
        metadata::parent(&route.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        access::on_child(&route.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        routing::on_route(&route.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        size::check(route, old, SizeViolations::route, &root);
        if old.is_none_or(|old| old.spec != route.spec) {
            traffic::check(&route.spec.traffic, traffic::Owner::Route, &root.field("spec.traffic"));
        }
    }

    pub fn revision(&self, revision: &Revision, old: Option<&Revision>) {
        let root = self.faults.root();
        size::check(revision, old, SizeViolations::revision, &root);
        access::on_child(&revision.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        match old {
            None => {
                metadata::name(&revision.metadata, &root.field("metadata"));
                self.revision_spec(&revision.spec, &root.field("spec"));
            }
            Some(old) if old.spec != revision.spec => root
                .field("spec")
                .refuse("a Revision is immutable; change the template of its Service or Configuration instead"),
            Some(_) => {}
        }
        if old.is_none_or(|old| old.annotations() != revision.annotations()) {
            let path = root.field("metadata.annotations");
            metadata::revision_annotations(revision.annotations(), &path);
            if old
                .is_none_or(|old| old.annotations().get(keys::ISOLATION) != revision.annotations().get(keys::ISOLATION))
            {
                isolation::check(revision.annotations(), &revision.spec, &path);
            }
            build::check_controller_only(revision.annotations(), old.map(|old| old.annotations()), &path);
            self.scaling().annotations(
                revision.annotations(),
                &Entries::new(),
                revision.spec.concurrency_limit(),
                &path,
            );
        }
    }

    pub fn autoscaler(&self, autoscaler: &PodAutoscaler, old: Option<&PodAutoscaler>) {
        if old.is_none_or(|old| old.annotations() != autoscaler.annotations()) {
            let limit = autoscaler.spec.container_concurrency.try_into().unwrap_or(0);
            self.scaling().annotations(
                autoscaler.annotations(),
                &Entries::new(),
                limit,
                &self.faults.root().field("metadata.annotations"),
            );
        }
    }

    pub fn domain_mapping(&self, mapping: &DomainMapping, old: Option<&DomainMapping>, cluster_domain: &str) {
        let (root, name, target) = (self.faults.root(), mapping.name_any(), &mapping.spec.target);
        if !names::is_host(&name) || !name.contains('.') {
            root.field("metadata.name").expected("a domain name in lower case, such as shop.example.com", &name);
        } else if name.ends_with(&format!(".{cluster_domain}")) || name.ends_with(".svc") {
            root.field("metadata.name").refuse("may not be a name inside the cluster");
        }
        size::check(&mapping.metadata, old.map(|old| &old.metadata), SizeViolations::domain_mapping, &root);
        access::refuse_all(&mapping.metadata, old.map(|old| &old.metadata), &root.field("metadata"));
        routing::on_mapping(mapping, old, &root.field("metadata"));
        metadata::networking(mapping.annotations(), &root.field("metadata.annotations"));
        let path = root.field("spec.ref");
        if !names::is_label(&target.name) {
            path.field("name").expected("the name of a Service or a Route", &target.name);
        }
        if target.kind().is_none() {
            let expected = "a Service or Route of serving.knative.dev/v1, or a Service of v1";
            path.field("kind").expected(expected, format!("{} {}", target.api_version, target.kind));
        }
        if target.namespace.as_ref().is_some_and(|namespace| Some(namespace) != mapping.metadata.namespace.as_ref()) {
            path.field("namespace").refuse("must be the DomainMapping's own");
        }
        if let Some(tls) = mapping.spec.tls.as_ref().filter(|tls| !names::is_host(&tls.secret_name)) {
            root.field("spec.tls.secretName").expected("the name of a Secret", &tls.secret_name);
        }
    }

    fn scaling(&self) -> ScalingValidator<'_> {
        ScalingValidator { config: &self.config.autoscaler, check_policy: self.check_policy, faults: self.faults }
    }

    /// The argument holds the build and the template of the new object, and of the old one.
    fn build(&self, [new, old]: [Option<(Option<Inputs>, &RevisionTemplate)>; 2]) {
        let Some((inputs, template)) = new.as_ref().filter(|_| new != old) else { return };
        let (root, before) = (self.faults.root(), old.as_ref().and_then(|(inputs, _)| inputs.as_ref()));
        build::check(inputs.as_ref(), before, template, &root);
        let only_build_changed =
            |(before, old): &(_, &RevisionTemplate)| before != inputs && old.means_the_same_as(template);
        if let Some(name) = template.name().filter(|_| old.as_ref().is_some_and(only_build_changed)) {
            root.field("spec.template.metadata.name").refuse(format_args!(
                "the build changed, but Revision {name:?} is immutable; choose a new name, or remove it to have one \
                 generated"
            ));
        }
    }

    fn template(&self, template: &RevisionTemplate, old: Option<&RevisionTemplate>, parent: &ObjectMeta) {
        if old.is_some_and(|old| old.means_the_same_as(template)) {
            return;
        }
        let path = self.faults.root().field("spec.template");
        if let Some(name) = template.name().filter(|name| old.and_then(RevisionTemplate::name) == Some(name)) {
            path.field("metadata.name").refuse(format_args!(
                "the template changed, but Revision {name:?} is immutable; choose a new name, or remove it to have \
                 one generated"
            ));
        }
        let before = old.and_then(|old| old.metadata.as_ref());
        routing::in_template(template.metadata.as_ref(), before, parent, &path.field("metadata"));
        let metadata = template.metadata.clone().unwrap_or_default();
        metadata::template(&metadata, parent, &path.field("metadata"));
        let annotations = metadata.annotations.unwrap_or_default();
        self.scaling().annotations(
            &annotations,
            &Entries::new(),
            template.spec.concurrency_limit(),
            &path.field("metadata.annotations"),
        );
        build::check_controller_only(&annotations, None, &path.field("metadata.annotations"));
        self.config.deployment.helper_resources(&annotations, &path.field("metadata.annotations"));
        isolation::check(&annotations, &template.spec, &path.field("metadata.annotations"));
        standby::check(&annotations, &template.spec, &self.config.autoscaler, &path.field("metadata.annotations"));
        self.revision_spec(&template.spec, &path.field("spec"));
    }

    fn revision_spec(&self, spec: &RevisionSpec, path: &Path) {
        let defaults = &self.config.defaults;
        let limited = |name, value: Option<i64>, low, high, key| {
            if let Some(value) = value.filter(|value| !(low..=high).contains(value)) {
                path.field(name).expected(format_args!("from {low} to {high} ({key} in config-defaults)"), value);
            }
        };
        let (longest, by) = (defaults.max_timeout_seconds, "max-revision-timeout-seconds");
        limited("timeoutSeconds", spec.timeout_seconds, 0, longest, by);
        limited("responseStartTimeoutSeconds", spec.response_start_timeout_seconds, 0, longest, by);
        limited("idleTimeoutSeconds", spec.idle_timeout_seconds, 0, longest, by);
        limited(
            "containerConcurrency",
            spec.container_concurrency,
            i64::from(!defaults.allow_unlimited_concurrency),
            defaults.max_container_concurrency,
            "container-concurrency-max-limit",
        );
        spec.build_ref.iter().for_each(|reference| build::check_reference(reference, &path.field("buildRef")));
        pod::check(spec, &self.config.features, path);
    }
}
