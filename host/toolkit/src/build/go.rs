//! Builds a policy in Go, with no other tool than Go.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail, ensure};
use wasm_encoder::{Encode, EntityType, ImportSection, Module, RawSection};
use wasmparser::{Import, Parser, Payload, TypeRef};

use super::program::execute;

// The component before the size of its core module, and after the module. The crate's build/go.rs explains them.
const HEAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/go/component.head"));
const TAIL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/go/component.tail"));

pub fn build(folder: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let (module, component, mut go) = (scratch.join("module.wasm"), scratch.join("policy.wasm"), Command::new("go"));
    go.current_dir(folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    // The bindings allocate with the runtime's private `sbrk` until the runtime has started.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -checklinkname=0", "-o"]);
    execute(go.arg(&module), "install Go 1.25 or later, such as with `micromamba install -c conda-forge go`")?;

    let module = fs::read(&module).context("go made no module")?;
    ensure!(
        exports_a_policy(&module),
        "the Go program is no policy, since it does not import ebb.dev/ebb; `ebb plugin new autoscaler NAME --lang go` starts one"
    );
    fs::write(&component, wrap(&module)?)?;
    Ok(component)
}

fn exports_a_policy(module: &[u8]) -> bool {
    Parser::new(0).parse_all(module).flatten().any(|payload| match payload {
        Payload::ExportSection(exports) => {
            exports.into_iter().flatten().any(|export| export.name.starts_with("ebb:plugin/"))
        }
        _ => false,
    })
}

fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut component = HEAD.to_vec();
    rename_second_imports(module)?.encode(&mut component);
    component.extend(TAIL);
    Ok(component)
}

/// Go imports some functions twice. The component offers each under a second name, since it allows no name twice.
fn rename_second_imports(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let (mut renamed, mut seen) = (Module::new(), HashSet::new());
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        if let Payload::ImportSection(imports) = payload {
            let mut section = ImportSection::new();
            for import in imports.into_imports() {
                let Import { module, name, ty } = import?;
                let TypeRef::Func(ty) = ty else { bail!("the Go program imports {name}, which is not a function") };
                let mut names = [name.to_owned(), format!("{name} [v2]")].into_iter();
                let unused = names.find(|name| seen.insert((module, name.clone())));
                let name = unused.with_context(|| format!("the Go program imports {name} more than twice"))?;
                section.import(module, &name, EntityType::Function(ty));
            }
            renamed.section(&section);
        } else if let Some((id, range)) = payload.as_section() {
            renamed.section(&RawSection { id, data: &module[range] });
        }
    }
    Ok(renamed.finish())
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::{Limits, Sandbox, autoscaler::Policy};

    use super::*;

    /// A module like Go's, which imports `random_get` so many times.
    fn module(imports: usize) -> Vec<u8> {
        let import = r#"(import "wasi_snapshot_preview1" "random_get" (func (param i32 i32) (result i32)))"#;
        let policy = "ebb:plugin/policy@0.1.0";
        let text = format!(
            r#"(module {}
                (memory (export "memory") 4)
                (func (export "_initialize"))
                (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 65536)
                (func (export "{policy}#configure") (param i32 i32 i32 i32 i32) (result i32) unreachable)
                (func (export "{policy}#decide") (param i32) (result i32) unreachable)
                (func (export "cabi_post_{policy}#configure") (export "cabi_post_{policy}#decide") (param i32)))"#,
            import.repeat(imports)
        );
        wat::parse_str(text).unwrap()
    }

    #[test]
    fn a_wrapped_module_loads_as_a_policy() {
        assert!(exports_a_policy(&module(2)) && !exports_a_policy(&Module::new().finish()));
        Policy::load(&Sandbox::new(None).unwrap(), &wrap(&module(2)).unwrap(), Limits::POLICY).unwrap();
        assert_eq!(wrap(&module(3)).unwrap_err().to_string(), "the Go program imports random_get more than twice");
    }
}
