//! Reads and compiles components, and looks at their exports.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use wasmtime::{Engine, component::Component};

use crate::{
    CodeCache, Error, MAX_COMPONENT_BYTES, Sandbox, code_cache,
    error::{describe, one_line},
};

/// If the bytes are not a component, the error says what they are.
fn compile(engine: &Engine, cache: Option<&CodeCache>, bytes: &[u8]) -> Result<Component, Error> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => {
            let component =
                cache.map_or_else(|| Ok(code_cache::compile(engine, bytes)?.0), |cache| cache.load(engine, bytes));
            // Compiling allocates as much as all the rest of an idle ebb, so that memory goes back to the kernel.
            ebb_heap::trim();
            component.map_err(|error| Error::Invalid(describe(&error)))
        }
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            Err(Error::NotAComponent("it is a core module; build it for wasm32-wasip2"))
        }
        _ => Err(Error::NotAComponent("it has no WebAssembly header")),
    }
}

/// Reads at most one byte over [`MAX_COMPONENT_BYTES`], which is enough for loading to refuse a larger file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn compile_plugin(sandbox: &Sandbox, bytes: &[u8]) -> Result<Component, Error> {
    if bytes.len() > MAX_COMPONENT_BYTES {
        return Err(Error::TooLarge);
    }
    compile(sandbox.linker.engine(), sandbox.cache.as_ref(), bytes)
}

pub fn exports(component: &Component) -> Vec<String> {
    component.component_type().exports(component.engine()).map(|(name, _)| name.into()).collect()
}

pub fn is_version_of(export: &str, interface: &str) -> bool {
    export.split('@').next() == interface.split('@').next()
}

pub fn wrong_world(expected: &'static str, exports: &[String]) -> Error {
    Error::WrongWorld {
        expected,
        found: if exports.is_empty() { "nothing".into() } else { one_line(&exports.join(", ")) },
    }
}
