//! Compiles the bundled plugins to components, which the controller embeds.

use std::{
    env,
    error::Error,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

const TARGET: &str = "wasm32-wasip2";

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["../../plugins", "../../wit"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let library = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if !PathBuf::from(String::from_utf8(library.stdout)?.trim()).is_dir() {
        println!("cargo::error=the bundled plugins need a Rust target; run `rustup target add {TARGET}`");
        return Ok(());
    }

    // The outer cargo holds the lock on its own target directory. All profiles share this one beside it.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let directory = out.ancestors().nth(4).unwrap_or(&out).join("bundled");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--package", "ebb-kpa", "--target", TARGET, "--profile", "plugin", "--target-dir"]);
    // What is set for the host, such as static linking or clippy, does not suit the plugins.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    if !cargo.arg(&directory).stdout(Stdio::null()).status()?.success() {
        return Err("the bundled plugins do not build".into());
    }
    fs::copy(directory.join(TARGET).join("plugin/ebb_kpa.wasm"), out.join("kpa.wasm"))?;
    Ok(())
}
