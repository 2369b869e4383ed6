//! The launcher's commands.

mod attached;
mod events;
mod launched;
mod pause;
mod prefork;
mod probes;
mod processes;
mod sockets;
mod supervisor;

use std::{env, ffi::OsString, fs, path::Path, process::ExitCode};

use anyhow::{Context, bail};
use ebb_launcher::{ATTACH, Config, INSTALL, RUN};

use self::attached::{GUARD, SERVE};

/// What a container runtime reports when it cannot start a command.
const CANNOT_START: u8 = 128;

pub fn main() -> ExitCode {
    ExitCode::from(run(&Vec::from_iter(env::args_os().skip(1))).unwrap_or_else(|error| {
        eprintln!("ebb-launcher: {error:#}");
        CANNOT_START
    }))
}

fn run(arguments: &[OsString]) -> anyhow::Result<u8> {
    let [verb, argument, command @ ..] = arguments else { bail!("ebb's controller gives this program its arguments") };
    let config = || serde_json::from_slice::<Config>(argument.as_encoded_bytes()).context("malformed settings");
    match verb.to_str().unwrap_or_default() {
        INSTALL => install(Path::new(argument)).map(|()| 0),
        RUN => launched::run(&config()?, command),
        ATTACH => attached::detach(argument).map(|()| 0),
        GUARD => attached::guard(argument),
        SERVE => attached::serve(&config()?),
        _ => bail!("{verb:?} is no command"),
    }
}

/// The program may be running from `path`, if the helper has restarted.
fn install(path: &Path) -> anyhow::Result<()> {
    let unfinished = path.with_extension("new");
    let copied = fs::copy(env::current_exe()?, &unfinished).and_then(|_| fs::rename(&unfinished, path));
    copied.with_context(|| format!("cannot write {}", path.display()))
}
