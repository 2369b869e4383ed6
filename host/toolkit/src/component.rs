//! Loads the component that a command names.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::Context;
use ebb_client::output;
use ebb_sandbox::{AnyPlugin, Compiled, Sandbox, World, capture};

/// Loading that takes longer than this prints a notice.
const COMPILE_NOTICE_DELAY: Duration = Duration::from_secs(2);

pub struct Component {
    pub bytes: Vec<u8>,
    pub world: World,
    pub plugin: AnyPlugin,
}

/// Where this user's compiled code is kept, if anywhere.
pub fn cache_dir() -> Option<PathBuf> {
    let folder = dirs::cache_dir()?.join("ebb/code");
    fs::create_dir_all(&folder).ok().map(|()| folder)
}

/// The bundled policy or strategy of this name.
pub fn bundled(name: &str) -> Option<&'static [u8]> {
    ebb_policy::bundled::component(name).or_else(|| ebb_rollout::bundled::component(name))
}

impl Component {
    /// From a file, or by the name of a bundled policy or strategy.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::compile(path, Self::read(path)?)
    }

    pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
        Ok(match path.to_str().and_then(bundled).filter(|_| !path.is_file()) {
            Some(bundled) => bundled.to_vec(),
            None => ebb_sandbox::read(path).with_context(|| format!("cannot read {}", path.display()))?,
        })
    }

    /// `path` is for errors.
    pub fn compile(path: &Path, bytes: Vec<u8>) -> anyhow::Result<Self> {
        let (_loading, loaded) = mpsc::channel::<()>();
        thread::spawn(move || {
            if loaded.recv_timeout(COMPILE_NOTICE_DELAY) == Err(RecvTimeoutError::Timeout) {
                output::print_stderr("Compiling. The next time is quick.");
            }
        });
        let load = || {
            let compiled = Compiled::new(&Sandbox::new(cache_dir().map(Into::into))?, &bytes)?;
            anyhow::Ok((compiled.world, compiled.load(compiled.world.default_limits())?))
        };
        let (world, plugin) = echo_prints(load).with_context(|| path.display().to_string())?;
        Ok(Self { bytes, world, plugin })
    }

    pub fn digest(&self) -> String {
        ebb_registry::digest(&self.bytes)
    }
}

/// Shows on standard error what the plugin prints during `calls`.
pub fn echo_prints<T>(calls: impl FnOnce() -> T) -> T {
    let (result, printed) = capture(calls);
    show_printed(&printed);
    result
}

pub fn show_printed(printed: &str) {
    printed.lines().for_each(|line| output::print_stderr(format_args!("plugin: {}", output::one_line(line))));
}
