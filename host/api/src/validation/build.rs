//! The checks of a build that need no adapter.

use crate::{
    Entries,
    build::{BUILD, BuildRef, Inputs},
    faults::Path,
    names,
    serving::RevisionTemplate,
};

/// Each Revision holds a copy among its annotations, which may come to 256 KiB.
const MAX_BYTES: usize = 64 << 10;

pub fn check(new: Option<&Inputs>, old: Option<&Inputs>, template: &RevisionTemplate, root: &Path) {
    let path = root.field("spec.build");
    let Some(Inputs { build, .. }) = new else {
        if old.is_some() {
            path.warn(
                "spec.build is removed, so the new Revision runs whatever its image's tag names. If you did not mean \
                 that, apply the manifest again: kn and other clients of Knative's types drop this field.",
            );
        }
        return;
    };
    if serde_json::json!(build).to_string().len() > MAX_BYTES {
        path.refuse(format_args!("may have at most {} KiB; keep scripts in the repository", MAX_BYTES >> 10));
    }
    let (version, kind) = build.kind();
    if build.0.contains_key("apiVersion") || build.0.contains_key("kind") {
        check_kind(&version, &kind, &path);
    }
    if template.spec.build_ref.is_some() {
        path.refuse("cannot be set together with spec.template.spec.buildRef");
    }
}

pub fn check_reference(reference: &BuildRef, path: &Path) {
    check_kind(&reference.api_version, &reference.kind, path);
    if !names::is_host(&reference.name) {
        path.field("name").expected("the name of an object", &reference.name);
    }
}

/// Both go into URLs.
fn check_kind(version: &str, kind: &str, path: &Path) {
    let (group, number) = version.split_once('/').unwrap_or(("core", version));
    if !names::is_host(group) || !names::is_label(number) {
        path.field("apiVersion").expected("a group and a version, such as tekton.dev/v1", version);
    }
    if !names::is_label(&kind.to_ascii_lowercase()) {
        path.field("kind").expected("a kind, such as TaskRun", kind);
    }
}

/// A user who could write this annotation could make the controller create objects that the user may not.
pub fn check_controller_only(annotations: &Entries, before: Option<&Entries>, path: &Path) {
    if annotations.get(BUILD) != before.and_then(|before| before.get(BUILD)) {
        path.at(BUILD).refuse("is ebb's to write; use spec.build of a Service or a Configuration");
    }
}
