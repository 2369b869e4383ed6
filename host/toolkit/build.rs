#[path = "build/go.rs"]
mod go;

use std::{env, error::Error, fs, path::PathBuf};

/// The version in the examples' `world.wit`. The engine of componentize-js handles `fetch` events for this one only.
const WASI_VERSION: &str = "0.2.10";

fn main() -> Result<(), Box<dyn Error>> {
    // `include_dir!` does not tell cargo of a file that is added.
    for folder in ["plugins/go", "plugins/sdk/src", "plugins/typescript/ebb", "wit"] {
        println!("cargo::rerun-if-changed=../../{folder}");
    }
    go::generate(&PathBuf::from(env::var("OUT_DIR")?).join("go"))?;
    copy_wasi()
}

/// Takes WASI's WIT files from the crate wasip2, for `ebb new`. Releases of WASI 0.2 only add to earlier ones, so the
/// files also describe an earlier release.
fn copy_wasi() -> Result<(), Box<dyn Error>> {
    let Some(source) = ebb_bundle::dependency_folder("ebb-hello", "wasip2")? else { return Ok(()) };
    let copies = PathBuf::from(env::var("OUT_DIR")?).join("wasi");
    fs::create_dir_all(&copies)?;
    for file in fs::read_dir(source.join("wit/deps"))? {
        let file = file?;
        let text = fs::read_to_string(file.path())?;
        let version = text.lines().find_map(|line| line.strip_prefix("package ")?.split_once('@')?.1.strip_suffix(';'));
        let version = version.ok_or_else(|| format!("{} names no version", file.path().display()))?;
        fs::write(copies.join(file.file_name()), text.replace(version, WASI_VERSION))?;
    }
    Ok(())
}
