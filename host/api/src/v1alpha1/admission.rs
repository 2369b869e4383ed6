//! Refuses what has no meaning in v1. Everything else is validated after conversion.

use serde_json::Value;

use super::{
    conflicts::{self, Conflict},
    kind::{API_VERSION, Kind},
    pointers,
    service::{LATEST, MANUAL, PINNED, RELEASE, ROLLOUT_PERCENT, RUN_LATEST},
    template::{self, CONCURRENCY, CONCURRENCY_MODEL, REVISION_TEMPLATE, TEMPLATE},
    traffic::{NAME, TAG},
};
use crate::{
    faults::{Faults, Path},
    names,
};

/// Normalizes a v1alpha1 object, and finds its faults. `old` is in v1alpha1 too.
pub fn admit(object: &mut Value, old: Option<&Value>) -> Result<(), Faults> {
    let Some(kind) = Kind::of(object, API_VERSION) else { return Ok(()) };
    if old.is_some_and(|old| old["spec"] == object["spec"]) {
        return Ok(());
    }
    object.get_mut("spec").into_iter().for_each(drop_nulls);
    if let Some(old) = old {
        conflicts::drop_superseded(kind, object, old);
    }

    let faults = Faults::default();
    for Conflict { parent, groups } in conflicts::find_all(kind, object) {
        let fields = Vec::from_iter(groups.iter().map(|group| group[0])).join(" and ");
        faults.root().field(&pointers::dotted(&parent)).refuse(format_args!("may have only one of {fields}"));
    }
    let spec = Field { value: &object["spec"], path: faults.root().field("spec"), object };
    match kind {
        Kind::Service => spec.service(),
        Kind::Configuration => spec.configuration(),
        Kind::Revision => spec.revision(),
        Kind::Route if spec.has_only(&["generation", "traffic"]) => spec.traffic(),
        Kind::Route => {}
    }
    faults.into_result()
}

/// The schema of v1 drops nulls, so an object that kept them would seem to change with each apply. A build has no
/// schema, and keeps its nulls.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.iter_mut().filter(|(name, _)| *name != "build").for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

struct Field<'a> {
    value: &'a Value,
    path: Path<'a>,
    object: &'a Value,
}

impl Field<'_> {
    fn service(&self) {
        let forms = [RUN_LATEST, PINNED, RELEASE, MANUAL, TEMPLATE];
        if !forms.iter().any(|form| self.has(form)) {
            self.path.refuse("needs one of runLatest, pinned, release, manual and template");
        }
        if self.value.is_null() || !self.has_only(&[&forms[..], &["generation", "traffic", "build"]].concat()) {
            return;
        }
        self.traffic();
        self.optional(TEMPLATE).iter().for_each(Self::template);
        self.optional(MANUAL).inspect(|mode| _ = mode.has_only(&[]));
        if let Some(mode) = self.optional(RUN_LATEST).filter(|mode| mode.has_only(&["configuration"])) {
            mode.field("configuration").configuration();
        }
        if let Some(mode) = self.optional(PINNED).filter(|mode| mode.has_only(&["configuration", "revisionName"])) {
            mode.field("revisionName").require_name("the name of a Revision");
            mode.field("configuration").configuration();
        }
        if let Some(mode) = self.optional(RELEASE)
            && mode.has_only(&["configuration", "revisions", ROLLOUT_PERCENT])
        {
            mode.release();
            mode.field("configuration").configuration();
        }
    }

    fn release(&self) {
        let revisions = self.field("revisions");
        let count = revisions.items().count();
        if !(1..=2).contains(&count) {
            revisions.path.refuse("must list one or two Revisions: the current one, and then the candidate");
        }
        for revision in revisions.items().filter(|revision| revision.value != LATEST) {
            revision.require_name("the name of a Revision, or @latest");
        }
        let Some(percent) = self.optional(ROLLOUT_PERCENT) else { return };
        match percent.value.as_i64() {
            Some(1..=99) if count == 1 => percent.path.refuse("needs a candidate; add a second name to revisions"),
            Some(0..=99) => {}
            _ => percent.expected("a whole number from 0 to 99"),
        }
    }

    fn traffic(&self) {
        for target in self.field("traffic").items() {
            if target.has(NAME) && target.has(TAG) {
                target.path.refuse("may have only one of name and tag");
            }
            target.check_string(NAME);
        }
    }

    fn configuration(&self) {
        if !self.has_only(&["generation", "build", REVISION_TEMPLATE, TEMPLATE]) {
            return;
        }
        if !self.has(REVISION_TEMPLATE) && !self.has(TEMPLATE) {
            self.field(REVISION_TEMPLATE).path.refuse("is required");
        }
        [REVISION_TEMPLATE, TEMPLATE]
            .into_iter()
            .filter_map(|name| self.optional(name))
            .for_each(|template| template.template());
    }

    fn template(&self) {
        if self.has_only(&["metadata", "spec"]) {
            self.field("spec").revision();
        }
    }

    fn revision(&self) {
        if !self.is_object() {
            return;
        }
        match self.optional("container") {
            Some(container) => _ = container.is_object(),
            None if self.has("containers") => {}
            None => self.path.refuse("needs one of container and containers"),
        }
        self.check_string("servingState");
        self.optional("buildName").inspect(|name| name.require_name("the name of a Build"));
        let own_namespace = &self.object["metadata"]["namespace"];
        if let Some(namespace) = self.field("buildRef").optional("namespace")
            && !(namespace.value.is_string()
                && (own_namespace.is_null() || own_namespace == namespace.value || namespace.value == ""))
        {
            namespace.expected("the object's own namespace");
        }

        let Some(model) = self.optional(CONCURRENCY_MODEL) else { return };
        let Some(implied) = model.value.as_str().and_then(template::concurrency) else {
            return model.expected("Single or Multi");
        };
        // To Go, 0 is the same as none.
        if let Some(limit) = self.optional(CONCURRENCY).filter(|limit| *limit.value != 0 && *limit.value != implied) {
            let (limit, model) = (limit.value, model.value);
            self.path.refuse(format_args!(
                "{CONCURRENCY} {limit} contradicts {CONCURRENCY_MODEL} {model}; remove one of them"
            ));
        }
    }

    fn field(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: self.path.field(name), object: self.object }
    }

    fn has(&self, name: &str) -> bool {
        !self.value[name].is_null()
    }

    fn optional(&self, name: &str) -> Option<Self> {
        self.has(name).then(|| self.field(name))
    }

    fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, path: self.path.at(index), object: self.object })
    }

    fn expected(&self, what: &str) {
        match self.value {
            Value::Null => self.path.refuse("is required"),
            value => self.path.expected(what, format_args!("{:.80}", value.to_string())),
        }
    }

    fn check_string(&self, name: &str) {
        self.optional(name).filter(|field| !field.value.is_string()).inspect(|field| field.expected("a string"));
    }

    fn require_name(&self, what: &str) {
        if !self.value.as_str().is_some_and(names::is_host) {
            self.expected(what);
        }
    }

    /// Refuses a value that is not an object. Most objects here may have a `generation`, which is checked along with
    /// them.
    fn is_object(&self) -> bool {
        if !self.value.is_object() {
            self.expected("an object");
        }
        self.optional("generation").filter(|field| !field.value.is_i64()).inspect(|field| field.expected("a number"));
        self.value.is_object()
    }

    /// Refuses the fields that are not `known`, and returns whether the value is an object.
    fn has_only(&self, known: &[&str]) -> bool {
        let names = self.value.as_object().into_iter().flat_map(|fields| fields.keys());
        for name in names.filter(|name| !known.contains(&name.as_str())) {
            self.path.field(name).refuse("is not a known field; check its spelling and indentation");
        }
        self.is_object()
    }
}
