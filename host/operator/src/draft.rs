//! The objects to apply, while a resource's settings are worked into them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::object::{self, Id};

pub struct Draft {
    pub objects: Vec<Value>,
    /// A line for each setting that is not applied, with the reason.
    pub notes: Vec<String>,
    /// For the objects that state none.
    namespace: &'static str,
    /// The name here of what Knative has under another.
    alias: fn(&str) -> Option<&'static str>,
    /// Which setting has written to each place.
    writers: BTreeMap<(usize, String), String>,
}

impl Draft {
    pub(crate) fn new(namespace: &'static str, alias: fn(&str) -> Option<&'static str>) -> Self {
        Self { objects: Vec::new(), notes: Vec::new(), namespace, alias, writers: BTreeMap::new() }
    }

    /// Replaces an earlier object of the same kind and name, and returns its index.
    pub(crate) fn add(&mut self, mut object: Value) -> usize {
        let id = Id::of(&object);
        let Some(index) = self.objects.iter().position(|other| Id::of(other).meets(&id, self.namespace)) else {
            self.objects.push(object);
            return self.objects.len() - 1;
        };
        if let Some(namespace) = self.objects[index]["metadata"].get("namespace") {
            *object::slot(&mut object, "metadata.namespace", &[]) = namespace.clone();
        }
        self.objects[index] = object;
        index
    }

    pub(crate) fn extend(&mut self, objects: impl IntoIterator<Item = Value>) {
        for object in objects {
            self.add(object);
        }
    }

    pub(crate) fn alias(&self, name: &str) -> Option<&'static str> {
        (self.alias)(name)
    }

    pub(crate) fn find(&self, kinds: &[&str], name: &str) -> Option<usize> {
        self.objects.iter().position(|one| kinds.contains(&object::kind(one)) && object::name(one) == name)
    }

    /// Also by Knative's name. Notes it if there is none.
    pub(crate) fn resolve(&mut self, kinds: &[&str], name: &str, setting: &str) -> Option<usize> {
        let found = self.find(kinds, name).or_else(|| self.find(kinds, self.alias(name)?));
        if found.is_none() {
            let known = self.objects.iter().filter(|one| kinds.contains(&object::kind(one))).map(object::name);
            let known = Vec::from_iter(known).join(", ");
            let others = if known.is_empty() { known } else { format!(", only {known}") };
            self.ignore(setting, &format!("there is no such {}{others}", kinds[0]));
        }
        found
    }

    pub(crate) fn ignore(&mut self, setting: &str, why: &str) {
        self.note(format!("spec.{setting}: has no effect: {why}"));
    }

    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Writes at a place that [`object::slot`] finds. Of two settings that disagree, the first stands.
    pub(crate) fn set(&mut self, index: usize, path: &str, keys: &[&str], value: impl Serialize, setting: &str) {
        let (id, value) = (Id::of(&self.objects[index]), json!(value));
        let field = [&[path], keys].concat().join(".");
        let place = object::slot(&mut self.objects[index], path, keys);
        match self.writers.get(&(index, field.clone())) {
            Some(first) if *place != value => {
                let field = field.trim_start_matches("spec.template.").trim_start_matches("spec.");
                self.note(format!("spec.{setting}: conflicts with spec.{first}, which decides {field} of the {id}"));
            }
            Some(_) => {}
            None => {
                *place = value;
                self.writers.insert((index, field), setting.into());
            }
        }
    }

    /// For a default, which any setting overrules.
    pub(crate) fn slot(&mut self, index: usize, path: &str, keys: &[&str]) -> &mut Value {
        object::slot(&mut self.objects[index], path, keys)
    }
}
