//! Validation runs on v1. This rewrites the field paths in its errors to those of the v1alpha1 manifest.

use serde_json::Value;

use super::{
    kind::{API_VERSION, Kind},
    pointers,
    service::{PINNED, RELEASE},
    template::{CONCURRENCY, CONCURRENCY_MODEL},
    traffic::NAME,
};

/// Paths in v1, each with the path that was written. The first match is used.
#[derive(Default)]
pub struct ErrorPaths(Vec<(String, String)>);

impl ErrorPaths {
    /// `written` is the v1alpha1 object.
    pub fn of(written: &Value) -> Self {
        let Some(kind) = Kind::of(written, API_VERSION) else { return Self::default() };
        let mut paths = Vec::new();
        if let Some(parent) = pointers::revisions(kind, written).first() {
            let (v1, v1alpha1) =
                (if kind == Kind::Revision { "spec" } else { "spec.template.spec" }, pointers::dotted(parent));
            for (from, to) in [
                ("containers[0]", "container"),
                ("containers", "container"),
                (CONCURRENCY, CONCURRENCY_MODEL),
                ("buildRef.name", "buildName"),
                ("buildRef", "buildName"),
            ] {
                if written.pointer(&format!("{parent}/{to}")).is_some() {
                    paths.push((format!("{v1}.{from}"), format!("{v1alpha1}.{to}")));
                }
            }
            if let Some(template) = v1alpha1.strip_suffix(".spec")
                && let Some((configuration, _)) = template.rsplit_once('.')
            {
                paths.push(("spec.template".into(), template.into()));
                paths.push(("spec.build".into(), format!("{configuration}.build")));
            }
        }

        let spec = &written["spec"];
        let target = |index: usize, field: &str| format!("spec.traffic[{index}].{field}");
        if !spec[PINNED].is_null() {
            paths.push((target(0, "revisionName"), "spec.pinned.revisionName".into()));
        }
        if !spec[RELEASE].is_null() {
            paths.extend([0, 1].map(|at| (target(at, "revisionName"), format!("spec.release.revisions[{at}]"))));
        }
        let targets = spec["traffic"].as_array().into_iter().flatten().take(100).enumerate();
        let named = targets.filter(|(_, target)| !target[NAME].is_null());
        paths.extend(named.map(|(index, _)| (target(index, "tag"), target(index, NAME))));
        Self(paths)
    }

    pub fn reword(&self, message: &str) -> String {
        let (mut reworded, mut rest) = (String::new(), message);
        while let Some(start) = rest.find("spec.") {
            reworded += &rest[..start];
            rest = &rest[start..];
            let is_start = !reworded.ends_with(|last: char| last.is_alphanumeric() || last == '.');
            let matches =
                |path: &str| rest.strip_prefix(path).is_some_and(|after| !after.starts_with(char::is_alphanumeric));
            let (from, to) = match self.0.iter().find(|(from, _)| is_start && matches(from)) {
                Some((from, to)) => (from.as_str(), to.as_str()),
                None => ("spec.", "spec."),
            };
            reworded += to;
            rest = &rest[from.len()..];
        }
        reworded + rest
    }
}
