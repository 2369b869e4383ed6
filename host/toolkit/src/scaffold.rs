//! `ebb plugin new`.

pub mod files;
mod sdk;

use std::{fs, io, path::Path};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use ebb_api::names;
use ebb_client::output;

use self::files::{put, text};
pub use self::sdk::python as write_python_sdk;

/// A file of the example that a template is in one language, with its name.
macro_rules! example {
    ($template:expr, $language:literal, $file:literal) => {
        match $template {
            Template::Headroom => ($file, text!("examples/policy-", $language, "/", $file)),
            Template::Latency => ($file, text!("examples/policy-latency-", $language, "/", $file)),
        }
    };
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ebb plugin new autoscaler headroom\n  ebb plugin new autoscaler steady --lang go --template latency"
)]
pub struct Options {
    kind: Kind,
    /// The plugin's name, and its folder's.
    #[arg(value_parser = name)]
    name: String,
    /// All but Rust are for policies only.
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    lang: Language,
    /// The policy to start from [default: headroom]
    #[arg(long)]
    template: Option<Template>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// A scaling policy.
    #[value(alias = "policy")]
    Autoscaler,
    /// A rollout strategy.
    #[value(alias = "strategy")]
    Rollout,
    /// An ingress class.
    Ingress,
    /// A build adapter.
    Build,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    Python,
    #[value(name = "typescript", alias = "ts")]
    TypeScript,
    Go,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Template {
    /// Enough pods for the recent peak of load, and some to spare.
    Headroom,
    /// The fewest pods that keep the 95th percentile of latency under a target.
    Latency,
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let rule = "a name has at most 63 lower-case letters, digits and hyphens, with a letter first and no hyphen last";
    names::is_service_name(text).then(|| text.into()).ok_or(rule)
}

pub fn run(&Options { kind, ref name, lang, template }: &Options) -> anyhow::Result<()> {
    let is_policy = kind == Kind::Autoscaler;
    ensure!(is_policy || lang == Language::Rust, "only an autoscaler can be started in another language than Rust");
    ensure!(is_policy || template.is_none(), "only an autoscaler has templates");
    let folder = Path::new(name);
    fs::create_dir(folder).with_context(|| format!("cannot create the folder {name}"))?;
    let written = write(folder, name, kind, lang, template.unwrap_or(Template::Headroom));
    written.with_context(|| format!("cannot write in {name}"))?;

    if crate::component::bundled(name).is_some() {
        output::print_stderr(format_args!("A Plugin called {name} replaces the bundled plugin of that name."));
    }
    let (source, test) = match lang {
        Language::Rust => ("src/lib.rs", "cargo test"),
        Language::Python => ("policy.py", "python3 -m unittest"),
        Language::TypeScript => ("policy.ts", "npm install\n  npm test"),
        Language::Go => ("policy.go", "go test"),
    };
    output::print(format_args!("Created {name}/{source}. Next:\n  cd {name}\n  {test}\n  ebb plugin build"))?;
    output::print(format_args!("  ebb plugin run {name}.wasm input.yaml"))?;
    if kind == Kind::Rollout {
        output::print(format_args!("  ebb plugin simulate-rollout {name}.wasm --new-errors 10%"))?;
    }
    Ok(output::print("  ebb apply -f plugin.yaml")?)
}

fn write(folder: &Path, name: &str, kind: Kind, language: Language, template: Template) -> io::Result<()> {
    let (input, settings) = match (kind, template) {
        (Kind::Autoscaler, Template::Headroom) => (include_str!("../scaffold/autoscaler.yaml"), ""),
        (Kind::Autoscaler, Template::Latency) => (include_str!("../scaffold/latency.yaml"), ""),
        (Kind::Rollout, _) => (include_str!("../scaffold/rollout.yaml"), ""),
        (Kind::Ingress, _) => (
            include_str!("../scaffold/ingress.yaml"),
            "  configuration: {gateway: edge/envoy}\n  grants:\n    - {apiVersion: example.com/v1, kind: EdgeRoute, access: Own}\n",
        ),
        (Kind::Build, _) => (include_str!("../scaffold/build.yaml"), ""),
    };
    put(folder, "plugin.yaml", &(include_str!("../scaffold/plugin.yaml").replace("{name}", name) + settings))?;
    put(folder, "input.yaml", input)?;
    let put_all = |files: &[(&str, &str)]| files.iter().try_for_each(|(name, text)| put(folder, name, text));
    match language {
        Language::Rust => {
            let (source, dependencies) = match kind {
                Kind::Autoscaler => (example!(template, "rust", "src/lib.rs").1, ""),
                Kind::Rollout => (text!("examples/rollout-rust/src/lib.rs"), ""),
                Kind::Ingress => (text!("examples/ingress-rust/src/lib.rs"), "serde_json = \"1\"\n"),
                Kind::Build => (text!("examples/build-rust/src/lib.rs"), "serde_json = \"1\"\n"),
            };
            let package = include_str!("../scaffold/package.toml")
                .replace("{name}", name)
                .replace("{dependencies}", dependencies);
            put_all(&[(".gitignore", "*.wasm\n/target/\n"), ("Cargo.toml", &package), ("src/lib.rs", source)])?;
            sdk::rust(folder)
        }
        Language::Python => {
            put_all(&[
                (".gitignore", "*.wasm\n__pycache__/\n"),
                example!(template, "python", "policy.py"),
                example!(template, "python", "test_policy.py"),
            ])?;
            sdk::python(folder)
        }
        Language::TypeScript => {
            put_all(&[
                (".gitignore", "*.wasm\n/build/\n/node_modules/\n"),
                ("package.json", text!("plugins/typescript/package.json")),
                ("tsconfig.json", text!("plugins/typescript/tsconfig.json")),
                example!(template, "typescript", "policy.ts"),
                example!(template, "typescript", "policy.test.ts"),
            ])?;
            sdk::typescript(folder)
        }
        Language::Go => {
            put_all(&[
                (".gitignore", "*.wasm\n"),
                ("go.mod", &text!("examples/policy-go/go.mod").replace("../../plugins/go", "./ebb")),
                ("go.sum", text!("plugins/go/go.sum")),
                example!(template, "go", "policy.go"),
                example!(template, "go", "policy_test.go"),
            ])?;
            sdk::go(folder)
        }
    }
}
