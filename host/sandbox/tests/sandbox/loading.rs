//! What is not a plugin of the right world is refused at load, in words that say which.

use ebb_sandbox::{Error, autoscaler::Policy, build::Adapter, ingress::Translator};

use crate::components::{LONG_TIME_LIMIT, SANDBOX, component};

fn refusal(bytes: &[u8]) -> Error {
    Policy::load(&SANDBOX, bytes, LONG_TIME_LIMIT).err().expect("a refusal")
}

/// Renames something throughout a component. The names must be equally long.
fn renamed(mut bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(from.as_bytes()) {
            bytes[start..][..to.len()].copy_from_slice(to.as_bytes());
        }
    }
    bytes
}

#[test]
fn other_files() {
    for (bytes, ending) in [
        (&b""[..], "not a WebAssembly component: it has no WebAssembly header"),
        (b"#!/bin/sh\necho", "not a WebAssembly component: it has no WebAssembly header"),
        (b"\0asm\x01\0\0\0", "it is a core module; build it for wasm32-wasip2"),
        (b"\0asm\x0d\0\x01\0", "must export ebb:plugin/policy@0.1.0, but exports nothing"),
    ] {
        let message = refusal(bytes).to_string();
        assert!(message.ends_with(ending), "{message}");
    }
    assert!(matches!(refusal(&component("kpa")[..5000]), Error::Invalid(_)));
}

#[test]
fn features_that_only_services_may_use() {
    let in_module = |sections: &[u8]| {
        [b"\0asm\x0d\0\x01\0\x01", &[8 + sections.len() as u8][..], b"\0asm\x01\0\0\0", sections].concat()
    };
    let (struct_type, tag) = (in_module(b"\x01\x03\x01\x5f\0"), in_module(b"\x01\x04\x01\x60\0\0\x0d\x03\x01\0\0"));
    let stream_type = b"\0asm\x0d\0\x01\0\x07\x03\x01\x66\0".to_vec();
    for (bytes, feature) in [(struct_type, "gc"), (tag, "exceptions"), (stream_type, "async")] {
        let error = refusal(&bytes);
        assert!(matches!(&error, Error::Invalid(why) if why.contains(feature)), "{error}");
    }
}

#[test]
fn another_world_and_only_that_one() {
    let found = |error| match error {
        Some(Error::WrongWorld { found, .. }) => found,
        other => panic!("{other:?}"),
    };
    let policy = Policy::load(&SANDBOX, &component("minimal_build"), LONG_TIME_LIMIT);
    assert_eq!(found(policy.err()), "ebb:plugin/adapter@0.1.0");
    let adapter = Adapter::load(&SANDBOX, &component("minimal_ingress"), LONG_TIME_LIMIT);
    assert_eq!(found(adapter.err()), "ebb:plugin/translator@0.1.0");
    let translator = Translator::load(&SANDBOX, &component("kpa"), LONG_TIME_LIMIT);
    assert_eq!(found(translator.err()), "ebb:plugin/policy@0.1.0");
}

#[test]
fn another_version() {
    let message = refusal(&renamed(component("kpa"), "policy@0.1.0", "policy@0.2.0")).to_string();
    assert!(message.contains("is built for ebb:plugin/policy@0.2.0, and this ebb has ebb:plugin/policy@0.1.0"));
}

#[test]
fn too_large() {
    let mut bytes = component("kpa");
    bytes.resize(ebb_sandbox::MAX_COMPONENT_BYTES + 1, 0);
    assert_eq!(refusal(&bytes).to_string(), "the plugin is over the limit of 64 MiB");
}

#[test]
fn other_imports_or_types() {
    for (from, to, named) in [("wasi:cli/stderr", "wasi:cli/absent", "absent"), ("in-flight", "in-motion", "in-motion")]
    {
        let error = refusal(&renamed(component("kpa"), from, to));
        assert!(matches!(&error, Error::Incompatible(cause) if cause.contains(named)), "{error}");
    }
}
