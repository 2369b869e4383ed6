//! Compiled plugins for tests.

use std::{env, path::PathBuf, process::Command, sync::LazyLock};

const PACKAGES: [&str; 6] =
    ["ebb-kpa", "ebb-faulty", "ebb-minimal-ingress", "ebb-minimal-build", "ebb-test-guest", "ebb-test-guest-p3"];

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    // The outer cargo may hold the lock on its own target directory.
    let target = scratch("plugins");
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--target", "wasm32-wasip2", "--profile", "plugin", "--target-dir"])
        .arg(&target)
        .args(PACKAGES.iter().flat_map(|package| ["--package", package]))
        // Flags for the host, such as those for coverage, do not suit WebAssembly.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    target.join("wasm32-wasip2/plugin")
});

/// The file of `kpa`, of `test_guest` or of a plugin in `tests/plugins`, such as `faulty`. The first call builds them.
pub fn component(name: &str) -> PathBuf {
    BUILT.join(format!("ebb_{name}.wasm"))
}

/// A cache for the sandbox that all tests share, since compiling a plugin takes seconds.
pub fn code_cache() -> PathBuf {
    scratch("code")
}

fn scratch(name: &str) -> PathBuf {
    let program = env::current_exe().expect("the test's own path");
    program.ancestors().nth(3).expect("a test is in target/PROFILE/deps").join("tmp").join(name)
}
