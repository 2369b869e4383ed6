//! Generates what a policy in Go needs besides Go itself: its bindings, and the component around its core module.
//!
//! Go compiles only to a core module for WASI preview 1. Every policy's module has the same exports, and some of the
//! same imports, so one component fits them all. It is encoded here around an empty module that has all those imports,
//! and `ebb plugin build` puts the policy's module in that one's place. So ebb need not link wit-component.

use std::{error::Error, fs, path::Path};

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasm_encoder::{
    CodeSection, Encode, EntityType, ExportKind, ExportSection, FuncType, Function, FunctionSection, ImportSection,
    MemorySection, MemoryType, Module, TypeSection, ValType,
};
use wasmparser::{Parser, Payload, Validator};
use wit_bindgen_core::{
    Files,
    wit_parser::{
        Resolve, WorldId, WorldItem,
        abi::{AbiVariant, WasmType},
    },
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Where `ebb plugin new` puts the bindings, in the module of plugins/go.
const PACKAGE: &str = "ebb.dev/ebb/internal";

pub fn generate(out: &Path) -> Result<()> {
    if out.exists() {
        fs::remove_dir_all(out)?;
    }
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir("../../wit")?;
    let world = resolve.select_world(&[package], Some("autoscaler"))?;
    write_bindings(resolve.clone(), world, &out.join("bindings"))?;
    write_component(&resolve, world, out)
}

fn write_bindings(mut resolve: Resolve, world: WorldId, out: &Path) -> Result<()> {
    // Formatting would use a `gofmt` from the PATH, so that two builds of ebb could differ.
    let format = wit_bindgen_go::Format::False;
    let (options, mut files) =
        (wit_bindgen_go::Opts { pkg_name: Some(PACKAGE.into()), format, ..Default::default() }, Files::default());
    options.build().generate(&mut resolve, world, &mut files)?;
    for (name, code) in files.iter().filter(|(name, _)| name.ends_with(".go")) {
        let file = out.join(name);
        fs::create_dir_all(file.parent().unwrap_or(out))?;
        fs::write(file, [b"//go:build wasip1\n\n", code].concat())?;
    }
    Ok(())
}

/// Writes the bytes before the size of the core module, and those after the module.
fn write_component(resolve: &Resolve, world: WorldId, out: &Path) -> Result<()> {
    let mut module = empty_module(resolve, world)?;
    embed_component_metadata(&mut module, resolve, world, StringEncoding::UTF8)?;
    let component =
        ComponentEncoder::default().validate(true).module(&module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()?;

    // The adapter and the encoder's own modules come after it.
    let first_module = Parser::new(0).parse_all(&component).find_map(|payload| match payload {
        Ok(Payload::ModuleSection { unchecked_range, .. }) => Some(unchecked_range),
        _ => None,
    });
    let (range, mut size) = (first_module.ok_or("the component has no module")?, Vec::new());
    range.len().encode(&mut size);
    fs::write(out.join("component.head"), &component[..range.start - size.len()])?;
    Ok(fs::write(out.join("component.tail"), &component[range.end..])?)
}

fn empty_module(resolve: &Resolve, world: WorldId) -> Result<Vec<u8>> {
    let mut imported = functions(resolve, world, AbiVariant::GuestImport);
    // Go's runtime and its package `syscall` each import functions for themselves. A component allows no name twice,
    // so the encoder calls the second `NAME [v2]`, and so does `ebb plugin build`.
    for (name, ty) in adapter_functions()? {
        imported.extend(vec![(ADAPTER_NAME.into(), name, ty); 2]);
    }
    let mut exported = vec![
        ("_initialize".into(), FuncType::new([], [])),
        ("cabi_realloc".into(), FuncType::new([ValType::I32; 4], [ValType::I32])),
    ];
    for (interface, name, ty) in functions(resolve, world, AbiVariant::GuestExport) {
        exported.push((format!("cabi_post_{interface}#{name}"), FuncType::new(ty.results().to_vec(), [])));
        exported.push((format!("{interface}#{name}"), ty));
    }

    // Each function has a type of its own, with the same index.
    let (mut types, mut imports, mut exports) = (TypeSection::new(), ImportSection::new(), ExportSection::new());
    let (mut declarations, mut code, mut memories) = (FunctionSection::new(), CodeSection::new(), MemorySection::new());
    for (interface, name, ty) in &imported {
        imports.import(interface, name, EntityType::Function(types.len()));
        types.ty().func_type(ty);
    }
    for (name, ty) in &exported {
        let mut body = Function::new([]);
        body.instructions().unreachable().end();
        code.function(&body);
        declarations.function(types.len());
        exports.export(name, ExportKind::Func, types.len());
        types.ty().func_type(ty);
    }
    memories.memory(MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None });
    exports.export("memory", ExportKind::Memory, 0);

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&declarations).section(&memories).section(&exports).section(&code);
    Ok(module.finish())
}

/// The interface, name and core type of each function that the world imports, or else exports.
fn functions(resolve: &Resolve, world: WorldId, side: AbiVariant) -> Vec<(String, String, FuncType)> {
    let core = |ty| match ty {
        WasmType::I32 | WasmType::Pointer | WasmType::Length => ValType::I32,
        WasmType::I64 | WasmType::PointerOrI64 => ValType::I64,
        WasmType::F32 => ValType::F32,
        WasmType::F64 => ValType::F64,
    };
    let (world, mut found) = (&resolve.worlds[world], Vec::new());
    for (key, item) in if side == AbiVariant::GuestImport { &world.imports } else { &world.exports } {
        let WorldItem::Interface { id, .. } = item else { continue };
        for (name, function) in &resolve.interfaces[*id].functions {
            let signature = resolve.wasm_signature(side, function);
            let ty = FuncType::new(signature.params.into_iter().map(core), signature.results.into_iter().map(core));
            found.push((resolve.name_world_key(key), name.clone(), ty));
        }
    }
    found
}

/// The functions of WASI preview 1, which take and return only integers.
fn adapter_functions() -> Result<Vec<(String, FuncType)>> {
    let core = |ty: &wasmparser::ValType| if *ty == wasmparser::ValType::I64 { ValType::I64 } else { ValType::I32 };
    let (types, mut found) = (Validator::new().validate_all(ADAPTER)?, Vec::new());
    for (name, export) in types.as_ref().core_exports().into_iter().flatten() {
        if let wasmparser::types::EntityType::Func(id) = export
            && !name.starts_with("cabi_")
        {
            let ty = types[id].unwrap_func();
            found.push((name.into(), FuncType::new(ty.params().iter().map(core), ty.results().iter().map(core))));
        }
    }
    Ok(found)
}
