//! An object that has been stored, and what has been printed about it.

use std::collections::HashSet;

use kube::{Api, api::DynamicObject};
use serde::Serialize;
use tokio::time::Instant;

use crate::{kinds::SERVING, output, state::State};

pub const PLUGIN: &str = "Plugin";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// `created`, `updated` or `unchanged`.
    pub action: &'static str,
    #[serde(flatten)]
    pub state: Option<State>,
    #[serde(skip)]
    pub api: Api<DynamicObject>,
    /// Whether this is a Plugin whose source is to be read again.
    #[serde(skip)]
    pub needs_reload: bool,
    #[serde(skip)]
    pub progress: Progress,
    /// The name in front of the lines about this object.
    #[serde(skip)]
    pub label: String,
}

impl Applied {
    pub fn has_state(&self) -> bool {
        self.api_version.starts_with(SERVING) || self.is_plugin()
    }

    pub fn is_plugin(&self) -> bool {
        self.kind == PLUGIN && self.api_version.starts_with("ebb.dev/")
    }
}

#[derive(Default)]
pub struct Progress {
    /// A status goes back and forth between its reasons, and each is printed once.
    printed: HashSet<String>,
    /// When the object's own status first became ready or failed.
    pub finished_at: Option<Instant>,
    pub warning: Option<String>,
}

impl Progress {
    pub fn print_once(&mut self, name: &str, state: &State) {
        let line = state.to_string();
        // A bare "waiting" is worth printing only as the first line.
        if (self.printed.is_empty() || line != state.word()) && !self.printed.contains(&line) {
            output::print_stderr(format_args!("{name}: {line}"));
            self.printed.insert(line);
        }
    }
}

/// A Route and its Configuration often have one name, and their lines must not look like repeats.
pub fn disambiguate_labels(applied: &mut [Applied]) {
    let awaited = applied.iter().filter(|one| one.has_state());
    let all = Vec::from_iter(awaited.map(|one| (one.name.clone(), one.kind.clone(), one.namespace.clone())));
    for one in applied {
        let same_name = || all.iter().filter(|(name, ..)| *name == one.name);
        if let Some(namespace) = &one.namespace
            && same_name().any(|(_, kind, other)| *kind == one.kind && *other != one.namespace)
        {
            one.label = format!("{namespace}/{}", one.label);
        }
        if same_name().any(|(_, kind, _)| *kind != one.kind) {
            one.label = format!("{} {}", one.kind, one.label);
        }
    }
}
