//! For build scripts: compiles packages of this workspace to components, which the crate then embeds.

use std::{
    env,
    error::Error,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";

/// Leaves each `PACKAGE.wasm` and `PACKAGE.digest` in `OUT_DIR`. `sources` are their folders, from the workspace's root.
pub fn components(packages: &[&str], sources: &[&str]) -> Result<(), Box<dyn Error>> {
    for source in sources {
        println!("cargo::rerun-if-changed=../../{source}");
    }
    let library = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !PathBuf::from(String::from_utf8(library.stdout)?.trim()).is_dir() {
        println!("cargo::error=the bundled components need a Rust target; run `rustup target add {TARGET}`");
        return Ok(());
    }

    // The outer cargo holds the lock on its own target directory. All profiles share this second one.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let directory = out.ancestors().nth(4).unwrap_or(&out).join("bundled");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.arg("build").args(packages.iter().flat_map(|package| ["--package", package]));
    cargo.args(["--target", TARGET, "--profile", "plugin", "--target-dir"]);
    // What is set for the host, such as static linking or clippy, does not suit the components.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    if !cargo.arg(&directory).stdout(Stdio::null()).status()?.success() {
        return Err(format!("{packages:?} do not build").into());
    }
    for package in packages {
        let built = directory.join(TARGET).join("plugin").join(package.replace('-', "_")).with_extension("wasm");
        let component = fs::read(built)?;
        fs::write(out.join(package).with_extension("digest"), format!("sha256:{:x}", Sha256::digest(&component)))?;
        fs::write(out.join(package).with_extension("wasm"), component)?;
    }
    Ok(())
}
