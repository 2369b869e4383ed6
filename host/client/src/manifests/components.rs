//! A component that a manifest names by its path.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use ebb_api::{
    v1alpha1,
    wasm::{self, MAX_COMPONENT_BYTES, RUNTIME_CLASS, Source},
};
use serde_json::Value;

use super::Manifest;

impl Manifest {
    /// The object, with that path made absolute and given the file's digest, so that a new build is a new Revision.
    pub fn with_component_pinned(&self) -> anyhow::Result<Value> {
        let mut object = self.object.clone();
        // A Plugin follows its file, and so is not pinned.
        if let Some(Value::String(file)) =
            object.pointer_mut("/spec/source/file").filter(|_| self.kind.group == "ebb.dev")
        {
            *file = std::path::absolute(self.folder.join(&*file))?.display().to_string();
        }
        let pointer = v1alpha1::revision_spec(&object).unwrap_or("/spec/template/spec".into());
        if let Some(pod) = object.pointer_mut(&pointer).filter(|pod| pod["runtimeClassName"] == RUNTIME_CLASS)
            && let Some(Value::String(image)) =
                pod.pointer_mut(if pod["container"].is_null() { "/containers/0/image" } else { "/container/image" })
        {
            let path = match image.parse() {
                Ok(Source::File { path, sha256: None }) => path,
                _ if wasm::is_path(image) => self.folder.join(&*image),
                _ => return Ok(object),
            };
            *image = pinned(&path).with_context(|| format!("cannot read the component {}", path.display()))?;
        }
        Ok(object)
    }
}

fn pinned(path: &Path) -> anyhow::Result<String> {
    let (path, file) = (path.canonicalize()?, fs::metadata(path)?);
    ensure!(file.is_file(), "it is not a file");
    ensure!(file.len() <= MAX_COMPONENT_BYTES as u64, "it is over {} MiB", MAX_COMPONENT_BYTES >> 20);
    Ok(format!("file://{}@sha256:{}", path.display(), ebb_registry::sha256(&fs::read(&path)?)))
}
