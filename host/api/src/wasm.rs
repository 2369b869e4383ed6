//! Wasm workloads: where a component comes from, and what it is given.

mod isolation;
pub mod runner;
mod settings;

use std::{path::PathBuf, str::FromStr};

use oci_spec::{distribution::Reference, image::Sha256Digest};
use serde::{Deserialize, Serialize};

pub use self::{
    isolation::{ISOLATIONS, Isolation, SHARED_RUNNER},
    settings::Settings,
};
use crate::names;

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

/// The hosts to which a component may send HTTP requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AllowedHosts(Vec<(String, Option<u16>)>);

impl FromStr for AllowedHosts {
    /// The entry that is malformed.
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let entries = list.split([',', ' ', '\n']).map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
            let (host, port) = entry.split_once(':').map_or((entry, None), |(host, port)| (host, Some(port)));
            let (host, port) = (host.to_lowercase(), port.map(str::parse).transpose().map_err(|_| entry)?);
            let is_valid = host == "*" || names::is_host(host.strip_prefix("*.").unwrap_or(&host));
            is_valid.then_some((host, port)).ok_or(entry.to_owned())
        });
        entries.collect::<Result<_, _>>().map(Self)
    }
}

impl AllowedHosts {
    pub fn allow(&self, host: &str, port: u16) -> bool {
        let host = host.to_lowercase();
        self.0.iter().any(|(pattern, allowed)| {
            allowed.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
                && pattern.strip_prefix('*').map_or(*pattern == host, |suffix| host.ends_with(suffix))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn hosts_are_allowed_by_name_and_port() {
        let hosts: AllowedHosts = "API.example.com, *.example.org,127.0.0.1:9000".parse().unwrap();
        for (host, port, is_allowed) in [
            ("api.example.com", 443, true),
            ("api.example.com", 8080, false),
            ("myapi.example.com", 80, false),
            ("a.b.example.org", 80, true),
            ("example.org", 80, false),
            ("badexample.org", 80, false),
            ("127.0.0.1", 9000, true),
            ("127.0.0.1", 80, false),
        ] {
            assert_eq!(hosts.allow(host, port), is_allowed, "{host}:{port}");
        }
        assert_eq!("a.com, https://b.com".parse::<AllowedHosts>().unwrap_err(), "https://b.com");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_wildcard_stands_for_whole_labels(
            pattern in r"(a|aa)(\.a){0,1}",
            is_wild in any::<bool>(),
            host in r"(a|aa|é)(\.(a|aa)){0,2}",
        ) {
            let hosts: AllowedHosts = format!("{}{pattern}:9000", if is_wild { "*." } else { "" }).parse().unwrap();
            let (wanted, labels) = (Vec::from_iter(pattern.split('.')), Vec::from_iter(host.split('.')));
            let is_allowed = labels.ends_with(&wanted) && is_wild == (labels.len() > wanted.len());
            prop_assert_eq!(hosts.allow(&host, 9000), is_allowed);
            prop_assert!(!hosts.allow(&host, 80));
        }

        #[test]
        fn any_list_allows_only_what_it_names(list in r"(a|B|\*\.a|\.|:|:80|:65536|-|İ|é|,| |\n){0,6}") {
            match list.parse::<AllowedHosts>() {
                Ok(hosts) => prop_assert!(!hosts.allow("example.com", 80)),
                Err(entry) => prop_assert!(!entry.is_empty() && list.contains(entry.as_str())),
            }
        }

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
