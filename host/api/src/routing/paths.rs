//! The value of `ebb.dev/paths`.

use serde::{Deserialize, Serialize};

use crate::{Entries, faults::Path, keys::PATHS, names, yaml};

const MAX_PATHS: usize = 100;
const MAX_BYTES: usize = 64 << 10;

/// The requests under one prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PathRule {
    /// Whole segments, with a slash first and none last.
    pub prefix: String,
    /// A Service, a Route or a tag's core Service, in the DomainMapping's namespace.
    pub service: String,
    #[serde(default)]
    pub strip_prefix: bool,
}

/// The rules in a DomainMapping's annotations, the longest prefix first. Reports each mistake at `path`.
pub fn path_rules(annotations: &Entries, path: &Path) -> Vec<PathRule> {
    let (Some(text), path) = (annotations.get(PATHS), path.at(PATHS)) else { return Vec::new() };
    let mut rules: Vec<PathRule> = match serde_saphyr::from_str_with_options(text, yaml::options(MAX_BYTES)) {
        Ok(rules) => rules,
        Err(error) => {
            let example = "[{prefix: /api, service: api, stripPrefix: true}]";
            path.refuse(format_args!("must be a list in YAML, such as {example}: {}", yaml::describe(&error)));
            return Vec::new();
        }
    };
    if !(1..=MAX_PATHS).contains(&rules.len()) {
        path.refuse(format_args!("must have from 1 to {MAX_PATHS} paths, not {}", rules.len()));
        return Vec::new();
    }
    for (index, rule) in rules.iter_mut().enumerate() {
        let trimmed = rule.prefix.strip_suffix('/').unwrap_or(&rule.prefix).to_owned();
        if rule.prefix == "/" {
            path.at(index).field("prefix").refuse("spec.ref serves / and every path that is not listed");
        } else if !is_prefix(&trimmed) {
            let expected = "a path of letters, digits and -._~ with no wildcard, such as /api or /api/v2";
            path.at(index).field("prefix").expected(expected, &rule.prefix);
        }
        if !names::is_label(&rule.service) {
            path.at(index).field("service").expected("the name of a Service in this namespace", &rule.service);
        }
        rule.prefix = trimmed;
    }
    // A prefix sorts before each of its extensions.
    rules.sort_by(|one, other| other.prefix.cmp(&one.prefix));
    if let Some([twice, _]) = rules.array_windows().find(|[one, next]| one.prefix == next.prefix) {
        path.refuse(format_args!("has the prefix {} twice", twice.prefix));
    }
    rules
}

fn is_prefix(text: &str) -> bool {
    let is_segment = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
    };
    text.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_segment))
}
