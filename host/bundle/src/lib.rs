//! For build scripts: compiles packages of this workspace to components, which the crate then embeds.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";

/// Leaves each `PACKAGE.wasm` and `PACKAGE.digest` in `OUT_DIR`. `sources` are their folders, from the workspace's root.
pub fn components(packages: &[&str], sources: &[&str]) -> Result<(), Box<dyn Error>> {
    for source in sources {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    if !has_target()? {
        return Ok(());
    }
    build(packages)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for package in packages {
        let built = target_directory()?.join(TARGET).join("plugin").join(package.replace('-', "_"));
        let component = fs::read(built.with_extension("wasm"))?;
        fs::write(out.join(package).with_extension("digest"), format!("sha256:{:x}", Sha256::digest(&component)))?;
        fs::write(out.join(package).with_extension("wasm"), component)?;
    }
    Ok(())
}

/// Where cargo keeps the source of a component's dependency. `None` if the build script has already failed.
pub fn dependency_folder(package: &str, dependency: &str) -> Result<Option<PathBuf>, Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    if !has_target()? {
        return Ok(None);
    }
    let messages = build(&[package])?;
    let artifact = messages.iter().find(|message| message["target"]["name"] == dependency);
    let folder = artifact.and_then(|artifact| Path::new(artifact["manifest_path"].as_str()?).parent());
    Ok(Some(folder.ok_or_else(|| format!("{package} does not depend on {dependency}"))?.into()))
}

/// Fails the build script if not.
fn has_target() -> Result<bool, Box<dyn Error>> {
    let library = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let is_installed = PathBuf::from(String::from_utf8(library.stdout)?.trim()).is_dir();
    if !is_installed {
        println!("cargo::error=the bundled components need a Rust target; run `rustup target add {TARGET}`");
    }
    Ok(is_installed)
}

/// The outer cargo holds the lock on its own target directory. All profiles share this second one.
fn target_directory() -> Result<PathBuf, env::VarError> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    Ok(out.ancestors().nth(4).unwrap_or(&out).join("bundled"))
}

/// Returns cargo's messages.
fn build(packages: &[&str]) -> Result<Vec<Value>, Box<dyn Error>> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.arg("build").args(packages.iter().flat_map(|package| ["--package", package]));
    cargo.args(["--target", TARGET, "--profile", "plugin", "--message-format=json-render-diagnostics"]);
    // What is set for the host, such as static linking or clippy, does not suit the components.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    let output = cargo.arg("--target-dir").arg(target_directory()?).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{packages:?} do not build").into());
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
}
