//! The steps that fetch a source. No shell runs, and nothing that a user wrote can be read as an option of git.

use ebb_build_kit::fault;
use ebb_sdk::Fault;
use serde_json::json;

use crate::spec::{Git, Source, Step};

/// Where each step finds the source.
pub const WORKSPACE: &str = "/workspace";

/// Git's other protocols run commands or read the pod's files.
const PROTOCOLS: [&str; 4] = ["https", "http", "git", "ssh"];

/// `key` is the source's path in the spec, and `name_prefix` starts the steps' names.
pub fn steps(source: &Source, key: &str, name_prefix: &str, git_image: &str) -> Result<Vec<Step>, Vec<Fault>> {
    for (field, path) in [("subPath", &source.sub_path), ("targetPath", &source.target_path)] {
        if path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Err(fault(format!("{key}.{field}"), "must be a relative path without .."));
        }
    }
    match (&source.git, &source.custom) {
        (Some(git), None) => fetch(git, source, &format!("{key}.git"), name_prefix, git_image),
        (None, Some(step)) if step.image.is_empty() => Err(fault(format!("{key}.custom.image"), "is required")),
        (None, Some(step)) => Ok(vec![Step { name: name_prefix.into(), ..step.clone() }]),
        _ => Err(fault(key, "needs exactly one of git and custom")),
    }
}

fn fetch(
    Git { url, revision }: &Git,
    Source { target_path: target, sub_path, .. }: &Source,
    key: &str,
    name_prefix: &str,
    image: &str,
) -> Result<Vec<Step>, Vec<Fault>> {
    let is_word =
        |text: &str| !text.starts_with('-') && !text.contains(|it: char| it.is_whitespace() || it.is_control());
    let is_remote = match url.split_once("://") {
        Some((scheme, _)) => PROTOCOLS.contains(&scheme),
        None => url.split_once(':').is_some_and(|(host, path)| host.contains('@') && !path.starts_with(':')),
    };
    if !is_word(url) || !is_remote {
        return Err(fault(
            format!("{key}.url"),
            format!("must be a Git URL such as https://example.com/app.git, not {url:?}"),
        ));
    }
    if !is_word(revision) || revision.starts_with('+') || revision.contains([':', '*', '^']) {
        let message = format!("must be a branch, a tag or a whole commit id, not {revision:?}");
        return Err(fault(format!("{key}.revision"), message));
    }

    let folder = format!("{WORKSPACE}/{target}");
    let folder = folder.trim_end_matches('/');
    let step = |name: &str, arguments: &[&str]| {
        // Git refuses another user's folder, and the volume belongs to root.
        let trust = format!("safe.directory={folder}");
        // The kubelet would expand `$(NAME)`.
        let words =
            ["git", "-c", &trust].into_iter().chain(arguments.iter().copied()).map(|word| word.replace('$', "$$"));
        let context = json!({
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let variables = [("GIT_ALLOW_PROTOCOL", PROTOCOLS.join(":")), ("GIT_TERMINAL_PROMPT", "0".into())];
        Step {
            name: format!("{name_prefix}-{name}"),
            image: image.into(),
            env: variables.map(|(name, value)| json!({"name": name, "value": value})).into(),
            volume_mounts: Vec::new(),
            rest: [("command".into(), words.collect()), ("securityContext".into(), context)].into_iter().collect(),
        }
    };
    let mut steps = match revision.as_str() {
        "" => vec![step("clone", &["clone", "--depth=1", "--", url, folder])],
        // `clone` takes no commit id.
        _ => vec![
            step("init", &["init", "--quiet", folder]),
            step("fetch", &["-C", folder, "fetch", "--depth=1", "--", url, revision]),
            step("checkout", &["-C", folder, "checkout", "--detach", "FETCH_HEAD"]),
        ],
    };
    // Fails on a mistyped `subPath`, for which the kubelet would create an empty folder.
    if !sub_path.is_empty() && target.is_empty() {
        steps.push(step(
            "sub-path",
            &["-C", folder, "cat-file", "-e", &format!("HEAD:{}", sub_path.trim_end_matches('/'))],
        ));
    }
    Ok(steps)
}
