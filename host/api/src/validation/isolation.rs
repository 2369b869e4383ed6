//! A template's choice between the shared runner and pods of its own.

use crate::{Entries, config::Reader, faults::Path, keys, serving::RevisionSpec, wasm::ISOLATIONS};

/// `path` is that of the annotations.
pub fn check(annotations: &Entries, spec: &RevisionSpec, path: &Path) {
    if spec.is_wasm() {
        Reader::new(annotations, path).get(&[keys::ISOLATION], ISOLATIONS);
    } else if annotations.contains_key(keys::ISOLATION) {
        path.at(keys::ISOLATION)
            .refuse("needs runtimeClassName: wasm, since a container always has a pod of its own; remove it");
    }
}
