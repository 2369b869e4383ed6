//! Runs a compiler or another tool of the author's.

use std::{
    io,
    process::{Command, Output, Stdio},
};

use anyhow::{anyhow, ensure};

/// `advice` says how to get the program.
pub fn execute(command: &mut Command, advice: &str) -> anyhow::Result<Output> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("{program} is not on the PATH; {advice}"),
        _ => anyhow!("cannot run {program}: {error}"),
    })?;
    ensure!(output.status.success(), "{program} failed");
    Ok(output)
}
