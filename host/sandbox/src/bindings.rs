//! The host's side of `wit/`.

// One world with all the interfaces makes them share their types. Each is looked up in a component on its own.
wasmtime::component::bindgen!({
    path: "../../wit",
    inline: "
        package ebb:host;

        world plugins {
            import ebb:plugin/revision@0.1.0;
            export ebb:plugin/policy@0.1.0;
            export ebb:plugin/strategy@0.1.0;
            export ebb:plugin/translator@0.1.0;
            export ebb:plugin/adapter@0.1.0;
        }
    ",
    world: "ebb:host/plugins",
    imports: { default: trappable },
    additional_derives: [PartialEq, serde::Serialize, serde::Deserialize],
});

pub use self::{
    ebb::plugin::{revision, types},
    exports::ebb::plugin::{adapter, policy, strategy, translator},
};
