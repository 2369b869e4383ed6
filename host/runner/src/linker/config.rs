//! `wasi:config`, whose keys are the component's environment variables.

use wasmtime::component::{ComponentType, Linker, Lower};

use crate::guest::Guest;

/// The drafts that toolchains import. They have the same functions, but to the linker no draft is compatible with another.
const INTERFACES: [&str; 4] = [
    "wasi:config/store@0.2.0-rc.1",
    "wasi:config/store@0.2.0-draft",
    "wasi:config/store@0.2.0-draft-2024-09-27",
    "wasi:config/runtime@0.2.0-draft",
];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "reading a variable cannot fail")]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn add(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    for name in INTERFACES {
        let mut interface = linker.instance(name)?;
        interface.func_wrap("get", |store, (key,): (String,)| {
            let variable = store.data().config.environment.iter().find(|(name, _)| *name == key);
            Ok((Ok::<_, Error>(variable.map(|(_, value)| value.clone())),))
        })?;
        interface.func_wrap("get-all", |store, ()| Ok((Ok::<_, Error>(store.data().config.environment.clone()),)))?;
    }
    Ok(())
}
