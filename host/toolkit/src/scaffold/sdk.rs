//! Writes each language's SDK, and the WIT, into a plugin's folder.

use std::{io, path::Path};

use include_dir::{Dir, include_dir};

use super::files::{put, text, unpack};

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
static RUST: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk/src");
static TYPESCRIPT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/typescript/ebb");
static GO: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/go");
static GO_BINDINGS: Dir = include_dir!("$OUT_DIR/go/bindings");

pub fn rust(folder: &Path) -> io::Result<()> {
    let package = include_str!("../../scaffold/sdk.toml").replace("{version}", env!("CARGO_PKG_VERSION"));
    put(folder, "ebb/plugins/sdk/Cargo.toml", &package)?;
    unpack(&RUST, &folder.join("ebb/plugins/sdk/src"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}

/// `ebb_sdk.py` lies beside the policy, so that its tests need no set-up.
pub fn python(folder: &Path) -> io::Result<()> {
    put(folder, "ebb_sdk.py", text!("plugins/python/ebb_sdk.py"))?;
    put(folder, "ebb/ebb_component.py", text!("plugins/python/ebb_component.py"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}

pub fn typescript(folder: &Path) -> io::Result<()> {
    unpack(&TYPESCRIPT, &folder.join("ebb"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}

pub fn go(folder: &Path) -> io::Result<()> {
    unpack(&GO, &folder.join("ebb"))?;
    unpack(&GO_BINDINGS, &folder.join("ebb/internal"))?;
    unpack(&WIT, &folder.join("ebb/wit"))
}
