//! The guest's side of `wit/`. Public only because the `export!` macros expand to paths into it.
//!
//! With `pub_export_macro`, a world's exports are declared where its macro is used and not here, so a component
//! carries only the world that it implements.

pub use autoscaler::ebb::plugin::types;

pub mod autoscaler {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "autoscaler",
        additional_derives: [PartialEq],
        // The other worlds borrow the shared types from here, and use some that this one does not.
        generate_unused_types: true,
        pub_export_macro: true,
    });
}

pub mod ingress {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "ingress",
        additional_derives: [PartialEq],
        with: { "ebb:plugin/types@0.1.0": crate::bindings::types },
        pub_export_macro: true,
    });
}

pub mod build {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "build",
        additional_derives: [PartialEq],
        with: { "ebb:plugin/types@0.1.0": crate::bindings::types },
        pub_export_macro: true,
    });
}

pub mod rollout {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "rollout",
        additional_derives: [PartialEq],
        with: {
            "ebb:plugin/types@0.1.0": crate::bindings::types,
            "ebb:plugin/revision@0.1.0": crate::bindings::autoscaler::ebb::plugin::revision,
        },
        pub_export_macro: true,
    });
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export {
    ($world:ident, $contract:ident, $plugin:ty) => {
        const _: () = {
            // Checks the type on every target, and keeps it from being dead code where nothing is exported.
            const fn implements<T: $crate::$world::$contract>() {}
            implements::<$plugin>();

            // Native linkers refuse the names of a component's exports.
            #[cfg(target_arch = "wasm32")]
            const _: () = {
                type ExportedPlugin = $plugin;
        $crate::bindings::$world::export!(ExportedPlugin with_types_in $crate::bindings::$world);
            };
        };
    };
}
