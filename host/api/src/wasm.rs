//! Wasm workloads: where a component comes from, and what it is given.

mod allowed_hosts;
mod isolation;
pub mod runner;
mod settings;

use std::{path::PathBuf, str::FromStr};

use oci_spec::{distribution::Reference, image::Sha256Digest};

pub use self::{
    allowed_hosts::{AllowedHosts, TCP_PREFIX, canonical_host},
    isolation::{ISOLATIONS, Isolation, SHARED_RUNNER, SOURCES_CURRENT},
    settings::Settings,
};

pub const RUNTIME_CLASS: &str = "wasm";

/// Holds [`Settings`] as JSON, in the container that serves a component.
pub const SETTINGS_VARIABLE: &str = "EBB_COMPONENT";
/// That container's command.
pub const COMMAND: [&str; 2] = ["/ebb", "component"];
/// Where that container has its pull secrets, each in a folder.
pub const PULL_SECRETS: &str = "/.ebb/pull-secrets";

pub const MAX_COMPONENT_BYTES: usize = 256 << 20;

pub enum Source {
    /// `bundled://hello`.
    Hello,
    /// `file:///PATH`, perhaps with `@sha256:HEX`.
    File {
        path: PathBuf,
        sha256: Option<String>,
    },
    Registry(Reference),
}

impl FromStr for Source {
    /// What was expected.
    type Err = &'static str;

    fn from_str(image: &str) -> Result<Self, Self::Err> {
        match image.split_once("://") {
            Some(("bundled", "hello")) => Ok(Self::Hello),
            Some(("bundled", _)) => Err("bundled://hello, the one component that comes with ebb"),
            Some(("file", rest)) if rest.starts_with('/') => {
                let (path, sha256) = rest.rsplit_once("@sha256:").map_or((rest, None), |(path, hex)| (path, Some(hex)));
                sha256.map(Sha256Digest::from_str).transpose().map_err(|_| "64 hexadecimal digits after @sha256:")?;
                Ok(Self::File { path: path.into(), sha256: sha256.map(Into::into) })
            }
            None if !is_path(image)
                && let Ok(reference) = crate::image::parse(image) =>
            {
                Ok(Self::Registry(reference))
            }
            _ => Err("an artifact such as example.com/team/app:v1, or a full path such as file:///srv/app.wasm"),
        }
    }
}

/// Whether an image is written as a plain path, which ebb's own commands turn into a `file://`.
pub fn is_path(image: &str) -> bool {
    image.starts_with(['.', '/']) || (image.ends_with(".wasm") && !image.contains(':'))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_image_is_a_file_only_by_its_full_path(
            image in r"(file://|file:///|bundled://)?(hello|a\.io|/|\.\.|\.wasm|:|é){0,4}(@sha256:[0-9a-f]{63,64})?",
        ) {
            match image.parse::<Source>() {
                Ok(Source::Hello) => prop_assert_eq!(image.as_str(), "bundled://hello"),
                Ok(Source::File { path, sha256 }) => {
                    let digest = sha256.map(|hex| format!("@sha256:{hex}")).unwrap_or_default();
                    prop_assert!(path.has_root());
                    prop_assert_eq!(format!("file://{}{digest}", path.display()), image);
                }
                Ok(Source::Registry(_)) => prop_assert!(!is_path(&image) && !image.contains("://")),
                Err(expected) => prop_assert!(!expected.is_empty()),
            }
        }
    }
}
