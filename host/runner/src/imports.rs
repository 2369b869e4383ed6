//! Finds out, without compiling its code, whether a component fits the runner.
//!
//! The sections that declare a component's imports are a valid component by themselves, with no code. The real linker
//! judges that one, so this check and the linker cannot disagree.

mod hints;
#[cfg(test)]
mod tests;

use wasmparser::{BinaryReader, ComponentExportSectionReader};
use wasmtime::{
    Config, Engine, bail,
    component::{Component, Linker, LinkerInstance, ResourceType, types::ComponentItem},
};

const HANDLERS: [&str; 2] = ["wasi:http/incoming-handler@0.2", "wasi:http/handler@0.3"];

/// The most names in a message, which has to fit into a condition.
const MAX_NAMES: usize = 24;
const MAX_NAME_CHARS: usize = 160;

const HEADER_BYTES: usize = 8;
const CORE_TYPE_SECTION: u8 = 3;
const ALIAS_SECTION: u8 = 6;
const TYPE_SECTION: u8 = 7;
const IMPORT_SECTION: u8 = 10;
const EXPORT_SECTION: u8 = 11;

/// [`check`] for a caller that has no runtime.
pub fn check_component(bytes: &[u8]) -> anyhow::Result<()> {
    let linker = Engine::new(Config::new().parallel_compilation(false)).and_then(|engine| crate::linker::new(&engine));
    check(&linker.map_err(|error| anyhow::anyhow!("{error:#}"))?, bytes).map_err(anyhow::Error::msg)
}

/// The error says all that is missing. A component that passes may still be invalid.
pub fn check<T>(linker: &Linker<T>, bytes: &[u8]) -> Result<(), String> {
    let not_a_component = |why| Err(format!("the image is not a WebAssembly component: {why}"));
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            return not_a_component("it is a core module; build it for wasm32-wasip2");
        }
        _ => return not_a_component("it has no WebAssembly header"),
    }
    let outline = Outline::read(bytes).map_err(|error| format!("the component is invalid: {error}"))?;
    // Imports can depend on the component's code, though no toolchain makes them so. Then only the full link can tell.
    let imports = Component::from_binary(linker.engine(), &outline.imports).ok();
    let missing = imports.map(|imports| missing_imports(linker, &imports)).unwrap_or_default();

    let mut problems = Vec::new();
    if !missing.is_empty() {
        problems.push(format!("the component imports what ebb does not provide: {}", list(&missing)));
        problems.extend(hints::for_imports(&missing).map(String::from));
    }
    if !outline.exports.iter().any(|name| is_handler(name)) {
        let exports = if outline.exports.is_empty() { "nothing".into() } else { list(&outline.exports) };
        problems.push(format!("the component must export {}, but exports {exports}", HANDLERS.join(" or ")));
        problems.extend(hints::for_exports(&outline.exports).map(String::from));
    }
    if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
}

struct Outline {
    /// A component with the same imports, and nothing else.
    imports: Vec<u8>,
    exports: Vec<String>,
}

impl Outline {
    fn read(bytes: &[u8]) -> wasmparser::Result<Self> {
        let mut reader = BinaryReader::new(bytes, 0);
        let (mut imports, mut exports) = (reader.read_bytes(HEADER_BYTES)?.to_vec(), Vec::new());
        let mut end_of_imports = HEADER_BYTES;
        while !reader.eof() {
            let (start, id, section) = (reader.current_position(), reader.read_u8()?, reader.read_reader()?);
            if matches!(id, CORE_TYPE_SECTION | ALIAS_SECTION | TYPE_SECTION | IMPORT_SECTION) {
                imports.extend(&bytes[start..reader.current_position()]);
            }
            if id == IMPORT_SECTION {
                end_of_imports = imports.len();
            } else if id == EXPORT_SECTION {
                for export in ComponentExportSectionReader::new(section)? {
                    exports.push(export?.name.name.into());
                }
            }
        }
        imports.truncate(end_of_imports);
        Ok(Self { imports, exports })
    }
}

/// A prerelease is compatible with no other version.
fn is_handler(name: &str) -> bool {
    let mut patches = HANDLERS.iter().filter_map(|handler| name.split('+').next()?.strip_prefix(handler));
    patches.any(|patch| patch.is_empty() || (patch.starts_with('.') && !patch.contains('-')))
}

/// The linker names only the first import that it cannot satisfy. So each one gets a stub, and the linker is asked again.
fn missing_imports<T>(linker: &Linker<T>, component: &Component) -> Vec<String> {
    let Err(mut error) = linker.instantiate_pre(component) else { return Vec::new() };
    let (mut linker, ty, engine) = (linker.clone(), component.component_type(), linker.engine());
    linker.allow_shadowing(true);
    let (mut missing, mut resources) = (Vec::new(), Vec::new());
    for (name, import) in ty.imports(engine) {
        let items = match &import.ty {
            ComponentItem::ComponentInstance(instance) => {
                instance.exports(engine).map(|(name, export)| (name, export.ty)).collect()
            }
            other => vec![(name, other.clone())],
        };
        // What the host must define. A resource that came before is another interface's.
        let is_needed = |(_, item): &(&str, ComponentItem)| match item {
            ComponentItem::Type(_) => false,
            ComponentItem::Resource(ty) if resources.contains(ty) => false,
            ComponentItem::Resource(ty) => {
                resources.push(*ty);
                true
            }
            _ => true,
        };
        let needed: Vec<_> = items.into_iter().filter(is_needed).collect();
        if !error.to_string().contains(&format!("`{name}`")) {
            continue;
        }

        let is_absent = error.root_cause().to_string().ends_with("is missing");
        let cause = format!("{error:#}");
        let failed = needed.iter().position(|(item, _)| cause.contains(&format!("export `{item}`")));
        match failed {
            Some(index) if is_absent && index > 0 => missing.push(format!("{name}#{}", needed[index].0)),
            _ if is_absent => missing.push(name.into()),
            // Any later mismatch may be with a stub.
            _ if missing.is_empty() => {
                let item = failed.map(|index| format!("#{}", needed[index].0)).unwrap_or_default();
                missing.push(format!("{name}{item} of this type ({})", error.root_cause()));
            }
            _ => {}
        }
        let stubbed = match import.ty {
            ComponentItem::ComponentInstance(_) => linker.instance(name).and_then(|instance| stub(instance, &needed)),
            _ => stub(linker.root(), &needed),
        };
        match stubbed.ok().and_then(|()| linker.instantiate_pre(component).err()) {
            Some(next) if missing.len() <= MAX_NAMES => error = next,
            _ => break,
        }
    }
    if missing.is_empty() { vec![format!("{error:#}")] } else { missing }
}

fn stub<T>(mut instance: LinkerInstance<T>, items: &[(&str, ComponentItem)]) -> wasmtime::Result<()> {
    items.iter().try_for_each(|(name, item)| match item {
        ComponentItem::Resource(_) => instance.resource(name, ResourceType::host::<()>(), |_, _| Ok(())),
        ComponentItem::ComponentFunc(function) if function.async_() => {
            instance.func_new_concurrent(name, |_, _, _, _| Box::pin(async { Ok(()) }))
        }
        ComponentItem::ComponentFunc(_) => instance.func_new(name, |_, _, _, _| Ok(())),
        _ => bail!("only functions and resources have stubs"),
    })
}

fn list(names: &[String]) -> String {
    let shown = Vec::from_iter(names.iter().take(MAX_NAMES).map(|name| format!("{name:.MAX_NAME_CHARS$}")));
    shown.join(", ") + if names.len() > MAX_NAMES { " and more" } else { "" }
}
