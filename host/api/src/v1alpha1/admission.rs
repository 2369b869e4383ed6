//! Refuses what has no meaning in v1. All else is checked there, after conversion.

use serde_json::Value;

use super::{
    API_VERSION, Kind, places,
    rivals::{self, Clash},
    service::{LATEST, MANUAL, PINNED, RELEASE, ROLLOUT_PERCENT, RUN_LATEST},
    template::{self, CONCURRENCY, MODEL, NEW, OLD},
    traffic::{NAME, TAG},
};
use crate::{
    faults::{Faults, Path},
    names,
};

/// Tidies an object that is written in this version, and finds its faults. `old` is in this version too.
pub fn admit(object: &mut Value, old: Option<&Value>) -> Result<(), Faults> {
    let Some(kind) = Kind::of(object, API_VERSION) else { return Ok(()) };
    if old.is_some_and(|old| old["spec"] == object["spec"]) {
        return Ok(());
    }
    object.get_mut("spec").into_iter().for_each(drop_nulls);
    if let Some(old) = old {
        rivals::drop_superseded(kind, object, old);
    }

    let faults = Faults::default();
    for Clash { place, ways } in rivals::clashes(kind, object) {
        let fields = Vec::from_iter(ways.iter().map(|way| way[0])).join(" and ");
        faults.root().field(&places::dotted(&place)).refuse(format_args!("may have only one of {fields}"));
    }
    let spec = Part { value: &object["spec"], path: faults.root().field("spec"), object };
    match kind {
        Kind::Service => spec.service(),
        Kind::Configuration => spec.configuration(),
        Kind::Revision => spec.revision(),
        Kind::Route if spec.has_only(&["generation", "traffic"]) => spec.traffic(),
        Kind::Route => {}
    }
    faults.into_result()
}

/// The schema of v1 would, and the object would then seem to change with each apply. A build is stored as it is.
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

struct Part<'a> {
    value: &'a Value,
    path: Path<'a>,
    object: &'a Value,
}

impl Part<'_> {
    fn service(&self) {
        let forms = [RUN_LATEST, PINNED, RELEASE, MANUAL, NEW];
        if !forms.iter().any(|form| self.has(form)) {
            self.path.refuse("needs one of runLatest, pinned, release, manual and template");
        }
        if self.value.is_null() || !self.has_only(&[&forms[..], &["generation", "traffic", "build"]].concat()) {
            return;
        }
        self.traffic();
        self.given(NEW).iter().for_each(Self::template);
        self.given(MANUAL).inspect(|mode| _ = mode.has_only(&[]));
        if let Some(mode) = self.given(RUN_LATEST).filter(|mode| mode.has_only(&["configuration"])) {
            mode.field("configuration").configuration();
        }
        if let Some(mode) = self.given(PINNED).filter(|mode| mode.has_only(&["configuration", "revisionName"])) {
            mode.field("revisionName").name_of("the name of a Revision");
            mode.field("configuration").configuration();
        }
        if let Some(mode) = self.given(RELEASE)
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
            revision.name_of("the name of a Revision, or @latest");
        }
        let Some(percent) = self.given(ROLLOUT_PERCENT) else { return };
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
            target.text(NAME);
        }
    }

    fn configuration(&self) {
        if !self.has_only(&["generation", "build", OLD, NEW]) {
            return;
        }
        if !self.has(OLD) && !self.has(NEW) {
            self.field(OLD).path.refuse("is required");
        }
        [OLD, NEW].into_iter().filter_map(|name| self.given(name)).for_each(|template| template.template());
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
        match self.given("container") {
            Some(container) => _ = container.is_object(),
            None if self.has("containers") => {}
            None => self.path.refuse("needs one of container and containers"),
        }
        self.text("servingState");
        self.given("buildName").inspect(|name| name.name_of("the name of a Build"));
        let own = &self.object["metadata"]["namespace"];
        if let Some(namespace) = self.field("buildRef").given("namespace")
            && !(namespace.value.is_string() && (own.is_null() || own == namespace.value || namespace.value == ""))
        {
            namespace.expected("the object's own namespace");
        }

        let Some(model) = self.given(MODEL) else { return };
        let Some(meant) = model.value.as_str().and_then(template::concurrency) else {
            return model.expected("Single or Multi");
        };
        // To Go, 0 is the same as none.
        if let Some(limit) = self.given(CONCURRENCY).filter(|limit| *limit.value != 0 && *limit.value != meant) {
            let (limit, model) = (limit.value, model.value);
            self.path.refuse(format_args!("{CONCURRENCY} {limit} contradicts {MODEL} {model}; remove one of them"));
        }
    }

    fn field(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: self.path.field(name), object: self.object }
    }

    fn has(&self, name: &str) -> bool {
        !self.value[name].is_null()
    }

    fn given(&self, name: &str) -> Option<Self> {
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

    fn text(&self, name: &str) {
        self.given(name).filter(|field| !field.value.is_string()).inspect(|field| field.expected("a string"));
    }

    fn name_of(&self, what: &str) {
        if !self.value.as_str().is_some_and(names::is_host) {
            self.expected(what);
        }
    }

    /// Refuses anything else. Most objects here may have a `generation`, which is checked along with them.
    fn is_object(&self) -> bool {
        if !self.value.is_object() {
            self.expected("an object");
        }
        self.given("generation").filter(|field| !field.value.is_i64()).inspect(|field| field.expected("a number"));
        self.value.is_object()
    }

    /// Whether it is an object, whose other fields are refused.
    fn has_only(&self, known: &[&str]) -> bool {
        let names = self.value.as_object().into_iter().flat_map(|fields| fields.keys());
        for name in names.filter(|name| !known.contains(&name.as_str())) {
            self.path.field(name).refuse("is not a known field; check its spelling and indentation");
        }
        self.is_object()
    }
}
