use std::sync::LazyLock;

use wasmtime::{
    Engine,
    component::{Component, Linker},
};

use super::check;
use crate::guest::Guest;

static LINKER: LazyLock<Linker<Guest>> = LazyLock::new(|| crate::linker::new(&Engine::default()).unwrap());

const HANDLER: &str = "wasi:http/incoming-handler@0.2.0";

fn component(imports: &str, export: &str) -> Vec<u8> {
    wat::parse_str(format!(r#"(component {imports} (instance $empty) (export "{export}" (instance $empty)))"#)).unwrap()
}

/// Also holds the check to what the linker says.
fn check_imports(imports: &str) -> Result<(), String> {
    let bytes = component(imports, HANDLER);
    let (result, compiled) = (check(&LINKER, &bytes), Component::new(LINKER.engine(), &bytes).unwrap());
    assert_eq!(result.is_ok(), LINKER.instantiate_pre(&compiled).is_ok(), "{imports}: {result:?}");
    result
}

fn function_in(interface: &str) -> String {
    format!(r#"(import "{interface}" (instance (export "get-random-u64" (func (result u64)))))"#)
}

const POLL: &str = r#"(import "wasi:io/poll@0.2.3" (instance $poll (export "pollable" (type (sub resource)))))
    (alias export $poll "pollable" (type $pollable))"#;

#[test]
fn what_the_linker_accepts_passes() {
    for imports in [
        &function_in("wasi:random/random@0.2.0"),
        &function_in("wasi:random/random@0.2.99"),
        &function_in("wasi:random/random@0.3.1"),
        r#"(import "other:app/types" (instance (type $id u32) (export "id" (type (eq $id)))))"#,
        &format!(r#"{POLL} (import "other:app/types" (instance (export "pollable" (type (eq $pollable)))))"#),
    ] {
        assert_eq!(check_imports(imports), Ok(()));
    }
    assert_eq!(check(&LINKER, crate::HELLO), Ok(()));
}

#[test]
fn each_draft_of_wasi_config_links() {
    for name in ["store@0.2.0-rc.1", "store@0.2.0-draft", "store@0.2.0-draft-2024-09-27", "runtime@0.2.0-draft"] {
        let imports = format!(
            r#"(import "wasi:config/{name}" (instance
                (type $cases (variant (case "upstream" string) (case "io" string)))
                (export "error" (type $error (eq $cases)))
                (export "get" (func (param "key" string) (result (result (option string) (error $error)))))
                (export "get-all" (func (result (result (list (tuple string string)) (error $error)))))))"#
        );
        assert_eq!(check_imports(&imports), Ok(()));
    }
}

#[test]
fn every_missing_import_is_named_with_its_hint() {
    let imports = format!(
        r#"{POLL}
        (import "wasi:keyvalue/store@0.2.0-draft" (instance $store (export "bucket" (type (sub resource)))))
        (alias export $store "bucket" (type $bucket))
        (import "wasi:keyvalue/batch@0.2.0-draft" (instance
            (export "bucket" (type $same (eq $bucket)))
            (export "pollable" (type (eq $pollable)))
            (export "clear" (func async (param "bucket" (borrow $same))))))
        (import "wasi:random/random@0.2.99" (instance
            (export "get-random-u64" (func (result u64)))
            (export "roll" (func))))
        (import "greet" (func))
        {} {}"#,
        function_in("wasi:random/random@0.2.0"),
        function_in("fermyon:spin/variables@2.0.0"),
    );
    let error = check_imports(&imports).unwrap_err();
    let [names, spin, store, version] = Vec::from_iter(error.split("; "))[..] else { panic!("{error}") };
    assert_eq!(
        names,
        "the component imports what ebb does not provide: wasi:keyvalue/store@0.2.0-draft, \
         wasi:keyvalue/batch@0.2.0-draft, wasi:random/random@0.2.99#roll, greet, fermyon:spin/variables@2.0.0"
    );
    assert!(spin.contains("Spin") && store.contains("tcp://") && version.contains("WASI 0.2 and 0.3"), "{error}");
}

#[test]
fn a_version_or_a_type_that_does_not_match_is_named() {
    for name in ["wasi:random/random@0.2.0-rc-2023-11-10", "wasi:random/random@0.4.0", "wasi:random/random"] {
        let error = check_imports(&function_in(name)).unwrap_err();
        assert!(error.contains(&format!("provide: {name}; ebb has")), "{error}");
    }
    let error = check_imports(&function_in("wasi:random/random@0.2.0").replace("result u64", "result u8")).unwrap_err();
    assert!(error.contains("wasi:random/random@0.2.0#get-random-u64 of this type"), "{error}");
}

#[test]
fn the_check_reads_no_code() {
    let invalid_code = "(core module (func (result i32)))";
    let error = check(&LINKER, &component(&format!("{invalid_code} {}", function_in("a:b/c")), HANDLER)).unwrap_err();
    assert_eq!(error, "the component imports what ebb does not provide: a:b/c");
}

#[test]
fn a_component_must_export_a_handler() {
    for name in ["wasi:http/incoming-handler@0.2.99", "wasi:http/handler@0.3.0"] {
        assert_eq!(check(&LINKER, &component("", name)), Ok(()));
    }
    for (name, hint) in [
        ("wasi:cli/run@0.2.0", "it is a command"),
        ("wasi:http/handler@0.3.0-rc-2026-03-15", "build it against a released version"),
        ("wasi:http/incoming-handler@0.20.0", "build it against a released version"),
    ] {
        let error = check(&LINKER, &component("", name)).unwrap_err();
        assert!(error.contains(&format!("but exports {name}; {hint}")), "{error}");
    }
}

#[test]
fn other_files_are_told_apart() {
    for (bytes, part) in [
        (&wat::parse_str("(module)").unwrap()[..], "it is a core module"),
        (b"text", "it has no WebAssembly header"),
        (&crate::HELLO[..crate::HELLO.len() / 2], "the component is invalid: unexpected end"),
    ] {
        let error = check(&LINKER, bytes).unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}
