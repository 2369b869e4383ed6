//! A plugin inside the binary.

pub struct Bundled {
    pub name: &'static str,
    pub component: &'static [u8],
    /// Computed at build time, so that a plugin which is not used is never read into memory.
    pub digest: &'static str,
}

/// The package `ebb-NAME`, which the crate's build script has given to `ebb_bundle::components`.
#[macro_export]
macro_rules! bundled {
    ($name:literal) => {
        $crate::Bundled {
            name: $name,
            component: include_bytes!(concat!(env!("OUT_DIR"), "/ebb-", $name, ".wasm")),
            digest: include_str!(concat!(env!("OUT_DIR"), "/ebb-", $name, ".digest")),
        }
    };
}
