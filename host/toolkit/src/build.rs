//! `ebb plugin build`.

mod go;
mod program;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail, ensure};
use ebb_client::output;
use serde_json::Value;

use self::program::execute;
use crate::{component::Component, scaffold};

const TARGET: &str = "wasm32-wasip2";

#[derive(clap::Args)]
pub struct Options {
    /// Holds Cargo.toml, policy.py, policy.ts or go.mod.
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn run(Options { folder }: &Options) -> anyhow::Result<()> {
    let full = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
    let scratch = tempfile::tempdir()?;
    let built = match ["Cargo.toml", "policy.py", "policy.ts", "go.mod"].map(|file| full.join(file).is_file()) {
        [true, ..] => rust(&full)?,
        [_, true, ..] => python(&full, scratch.path())?,
        [_, _, true, _] => typescript(&full, scratch.path())?,
        [.., true] => go::build(&full, scratch.path())?,
        _ => bail!(
            "{} has no Cargo.toml, policy.py, policy.ts or go.mod; `ebb plugin new` starts a plugin",
            full.display()
        ),
    };
    let component = Component::load(&built)?;

    // Replaced in one step, since `ebb up` may be watching the file.
    let file = folder.join(full.file_name().context("the folder has no name")?).with_added_extension("wasm");
    let draft = file.with_extension("new.wasm");
    let written = fs::write(&draft, &component.bytes).and_then(|()| fs::rename(&draft, &file));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    let (kind, size) = (component.world.name(), component.bytes.len().div_ceil(1024));
    Ok(output::print(format_args!("Built {}: {kind}, {size} KiB, {}", file.display(), component.digest()))?)
}

fn rust(folder: &Path) -> anyhow::Result<PathBuf> {
    let advice = "install Rust with rustup";
    let library =
        execute(Command::new("rustc").current_dir(folder).args(["--print=target-libdir", "--target", TARGET]), advice)?;
    let is_installed = Path::new(String::from_utf8_lossy(&library.stdout).trim()).is_dir();
    ensure!(is_installed, "Rust lacks the target for components; run `rustup target add {TARGET}`");

    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder).args([
        "build",
        "--release",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    let messages = execute(&mut cargo, advice)?.stdout;
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>().flatten();
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let component =
        files.filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from)).last();
    component.context("cargo made no component; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]")
}

fn python(folder: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    // A folder that carries no SDK gets this ebb's.
    let sdk =
        if folder.join("ebb/wit").is_dir() { folder } else { scaffold::write_python_sdk(scratch).map(|()| scratch)? };
    let (built, mut command) = (scratch.join("policy.wasm"), Command::new("componentize-py"));
    command.arg("--wit-path").arg(sdk.join("ebb/wit")).args(["--world", "autoscaler", "componentize", "ebb_component"]);
    for path in [sdk, folder, &sdk.join("ebb")] {
        command.arg("--python-path").arg(path);
    }
    execute(command.arg("--output").arg(&built), "install it with `pip install componentize-py==0.25.1`")?;
    Ok(built)
}

/// The folder's own script checks the types, bundles and componentizes, with the tools of the folder's package.json.
fn typescript(folder: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    const SCRIPT: &str = "ebb/build.mjs";
    const PACKAGES: [&str; 3] = ["typescript", "esbuild", "@bytecodealliance/jco"];

    let (shown, advice) = (folder.display(), "install Node.js 20 or later, such as with `apt-get install nodejs npm`");
    ensure!(
        folder.join(SCRIPT).is_file(),
        "{shown} has no {SCRIPT}; `ebb plugin new autoscaler NAME --lang typescript` makes a folder with the SDK"
    );
    execute(Command::new("node").arg("--version"), advice)?;
    for package in PACKAGES {
        let is_installed = folder.ancestors().any(|above| above.join("node_modules").join(package).is_dir());
        ensure!(is_installed, "the package {package} is not installed; run `npm install` in {shown}");
    }
    execute(Command::new("node").current_dir(folder).arg(SCRIPT).arg(scratch), advice)?;
    Ok(scratch.join("policy.wasm"))
}
