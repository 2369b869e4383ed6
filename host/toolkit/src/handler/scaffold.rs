//! `ebb new`.

use std::{fs, io, path::Path};

use anyhow::Context;
use clap::ValueEnum;
use ebb_client::output;
use include_dir::{Dir, include_dir};

use crate::scaffold::{
    files::{put, unpack},
    name,
};

static WASI: Dir = include_dir!("$OUT_DIR/wasi");

macro_rules! example {
    ($folder:literal, $path:literal) => {
        ($path, include_str!(concat!("../../../../examples/", $folder, "/", $path)))
    };
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb new greeter --lang python")]
pub struct Options {
    /// The Service's name, and its folder's.
    #[arg(value_parser = name)]
    name: String,
    /// The handler's language.
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    #[value(alias = "js")]
    Javascript,
    Python,
}

struct Template {
    /// Each one's path and text. The first is the handler's source.
    files: &'static [(&'static str, &'static str)],
    /// Whether its tools read WASI's interfaces from `wit/deps`.
    needs_wit: bool,
    /// The commands that make `app.wasm`.
    build: &'static [&'static str],
}

const RUST: Template = Template {
    files: &[
        example!("hello", "src/lib.rs"),
        ("Cargo.toml", include_str!("../../scaffold/handler/package.toml")),
        (".gitignore", "*.wasm\n/target/\n"),
    ],
    needs_wit: false,
    build: &[
        "rustup target add wasm32-wasip2",
        "cargo build --release --target wasm32-wasip2",
        "cp target/wasm32-wasip2/release/app.wasm .",
    ],
};

const JAVASCRIPT: Template = Template {
    files: &[
        example!("hello-javascript", "app.js"),
        example!("hello-javascript", "package.json"),
        example!("hello-javascript", "wit/world.wit"),
        (".gitignore", "*.wasm\n/node_modules/\n"),
    ],
    needs_wit: true,
    build: &["npm install", "npm run build"],
};

const PYTHON: Template = Template {
    files: &[
        example!("hello-python", "app.py"),
        example!("hello-python", "requirements.txt"),
        example!("hello-python", "wit/world.wit"),
        (".gitignore", "*.wasm\n/.venv/\n__pycache__/\n"),
    ],
    needs_wit: true,
    build: &[
        "python3 -m venv .venv && . .venv/bin/activate",
        "pip install -r requirements.txt",
        "componentize-py -d wit -w handler componentize app -o app.wasm",
    ],
};

pub fn run(Options { name, lang }: &Options) -> anyhow::Result<()> {
    let template = match lang {
        Language::Rust => RUST,
        Language::Javascript => JAVASCRIPT,
        Language::Python => PYTHON,
    };
    fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    write(&template, name).with_context(|| format!("cannot write in {name}"))?;
    let (source, build) = (template.files[0].0, template.build.join("\n  "));
    Ok(output::print(format_args!("Created {name}/{source}. Next:\n  cd {name}\n  {build}\n  ebb up -f service.yaml"))?)
}

fn write(template: &Template, name: &str) -> io::Result<()> {
    let folder = Path::new(name);
    for (path, text) in template.files {
        put(folder, path, text)?;
    }
    if template.needs_wit {
        unpack(&WASI, &folder.join("wit/deps"))?;
    }
    put(folder, "service.yaml", &include_str!("../../scaffold/handler/service.yaml").replace("{name}", name))
}
