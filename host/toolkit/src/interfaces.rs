//! Reads what a component imports and exports, without compiling it.

use anyhow::{Context, bail, ensure};
use ebb_registry::Interfaces;
use wasmparser::{Parser, Payload};

pub fn read(component: &[u8]) -> anyhow::Result<Interfaces> {
    if Parser::is_core_wasm(component) {
        bail!("it is a core module, and not a component; build it for wasm32-wasip2");
    }
    ensure!(Parser::is_component(component), "it is not a component, since it has no WebAssembly header");
    read_sections(component).context("it is not a valid component")
}

fn read_sections(component: &[u8]) -> wasmparser::Result<Interfaces> {
    // The modules and components inside it have sections of the same kinds.
    let (mut interfaces, mut depth) = (Interfaces::default(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(imports) if depth == 1 => {
                for import in imports {
                    interfaces.imports.push(import?.name.name.into());
                }
            }
            Payload::ComponentExportSection(exports) if depth == 1 => {
                for export in exports {
                    interfaces.exports.push(export?.name.name.into());
                }
            }
            _ => {}
        }
    }
    Ok(interfaces)
}

pub fn is_plugin(interfaces: &Interfaces) -> bool {
    interfaces.exports.iter().any(|name| name.starts_with("ebb:plugin/"))
}

pub fn is_handler(interfaces: &Interfaces) -> bool {
    interfaces.exports.iter().any(|name| name.starts_with("wasi:http/"))
}
