//! Finds the commit for the logs. Only this crate reads it, so a new commit rebuilds no other.

use std::{env, path::Path, process::Command};

const ROOT: &str = "../..";

fn main() {
    println!("cargo::rerun-if-env-changed=EBB_COMMIT");
    let given = env::var("EBB_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(checked_out).unwrap_or_else(|| "unknown".into());
    println!("cargo::rustc-env=EBB_COMMIT={commit:.12}");
}

fn checked_out() -> Option<String> {
    // Unpacked sources may lie inside another repository.
    Path::new(ROOT).join(".git").metadata().ok()?;
    let branch = git(&["symbolic-ref", "HEAD"]);
    for name in ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref()) {
        let path = Path::new(ROOT).join(git(&["rev-parse", "--git-path", name])?);
        // To Cargo, a file that is missing has always changed.
        if path.exists() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    git(&["rev-parse", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").current_dir(ROOT).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
