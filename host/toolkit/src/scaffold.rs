//! `ebb plugin new`.

use std::{fs, io, path::Path};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use ebb_api::names;
use ebb_client::output;
use include_dir::{Dir, include_dir};

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
static RUST_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk/src");

macro_rules! text {
    ($path:literal) => {
        include_str!(concat!("../../../", $path))
    };
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb plugin new autoscaler headroom")]
pub struct Options {
    kind: Kind,
    /// The plugin's name, and its folder's.
    #[arg(value_parser = name)]
    name: String,
    /// Python is for policies only.
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// A scaling policy.
    #[value(alias = "policy")]
    Autoscaler,
    /// An ingress class.
    Ingress,
    /// A build adapter.
    Build,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    Python,
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let rule = "a name has at most 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last";
    names::is_service_name(text).then(|| text.into()).ok_or(rule)
}

pub fn run(&Options { kind, ref name, lang }: &Options) -> anyhow::Result<()> {
    ensure!(lang == Language::Rust || kind == Kind::Autoscaler, "only an autoscaler can be started in Python");
    let folder = Path::new(name);
    fs::create_dir(folder).with_context(|| format!("cannot create the folder {name}"))?;
    write(folder, name, kind, lang).with_context(|| format!("cannot write in {name}"))?;

    let (source, test) = match lang {
        Language::Rust => ("src/lib.rs", "cargo test"),
        Language::Python => ("policy.py", "python3 -m unittest"),
    };
    output::print(format_args!("Created {name}/{source}. Next:\n  cd {name}\n  {test}\n  ebb plugin build"))?;
    Ok(output::print(format_args!("  ebb plugin run {name}.wasm input.yaml\n  ebb apply -f plugin.yaml"))?)
}

fn write(folder: &Path, name: &str, kind: Kind, language: Language) -> io::Result<()> {
    let (source, input, settings) = match kind {
        Kind::Autoscaler => (text!("examples/policy-rust/src/lib.rs"), include_str!("../scaffold/autoscaler.yaml"), ""),
        Kind::Ingress => (
            text!("examples/ingress-rust/src/lib.rs"),
            include_str!("../scaffold/ingress.yaml"),
            "  configuration: {gateway: edge/envoy}\n  grants:\n    - {apiVersion: example.com/v1, kind: EdgeRoute, access: Own}\n",
        ),
        Kind::Build => (text!("examples/build-rust/src/lib.rs"), include_str!("../scaffold/build.yaml"), ""),
    };
    put(folder, "plugin.yaml", &(include_str!("../scaffold/plugin.yaml").replace("{name}", name) + settings))?;
    put(folder, "input.yaml", input)?;
    if language == Language::Python {
        put(folder, ".gitignore", "*.wasm\n__pycache__/\n")?;
        put(folder, "policy.py", text!("examples/policy-python/policy.py"))?;
        put(folder, "test_policy.py", text!("examples/policy-python/test_policy.py"))?;
        return write_python_sdk(folder);
    }
    let dependencies = if kind == Kind::Autoscaler { "" } else { "serde_json = \"1\"\n" };
    let package =
        include_str!("../scaffold/package.toml").replace("{name}", name).replace("{dependencies}", dependencies);
    put(folder, ".gitignore", "*.wasm\n/target/\n")?;
    put(folder, "Cargo.toml", &package)?;
    put(folder, "src/lib.rs", source)?;
    let sdk = include_str!("../scaffold/sdk.toml").replace("{version}", env!("CARGO_PKG_VERSION"));
    put(folder, "ebb/plugins/sdk/Cargo.toml", &sdk)?;
    unpack(&RUST_SDK, &folder.join("ebb/plugins/sdk/src"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}

/// `ebb_sdk.py` lies beside the policy, so that its tests need no set-up.
pub fn write_python_sdk(folder: &Path) -> io::Result<()> {
    put(folder, "ebb_sdk.py", text!("plugins/python/ebb_sdk.py"))?;
    put(folder, "ebb/ebb_component.py", text!("plugins/python/ebb_component.py"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}

pub fn put(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let file = folder.join(name);
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    fs::write(file, text)
}

pub fn unpack(files: &Dir, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    files.extract(folder)
}
