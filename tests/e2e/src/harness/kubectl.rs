//! Running kubectl.

use std::{
    io::{Seek, Write},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::environment::variable;

/// Starts a command from words separated by spaces.
pub fn kubectl(words: &str) -> CommandLine {
    program("kubectl", words)
}

/// The same, for ebb's own commands.
pub fn ebb(words: &str) -> CommandLine {
    program(&variable("EBB_BINARY"), words)
}

/// The same, for the Podman or Docker that `ebb up` uses.
pub fn engine(words: &str) -> CommandLine {
    program(&variable("ENGINE"), words).variable("CONTAINER_HOST", &variable("DOCKER_HOST"))
}

pub fn program(program: &str, words: &str) -> CommandLine {
    let mut command = Command::new(program);
    command.args(words.split_whitespace()).stdin(Stdio::null());
    CommandLine(command)
}

#[must_use]
pub struct CommandLine(Command);

impl CommandLine {
    /// Adds one argument, which may hold spaces.
    pub fn argument(mut self, argument: impl ToString) -> Self {
        self.0.arg(argument.to_string());
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    /// Adds `-f -`, and gives it these manifests.
    pub fn manifest(mut self, manifest: impl ToString) -> Self {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(manifest.to_string().as_bytes()).and_then(|()| file.rewind()).expect("room for the manifest");
        self.0.args(["-f", "-"]).stdin(file);
        self
    }

    pub fn try_run(mut self) -> Result<String> {
        let output = self.0.output().context("cannot start kubectl")?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), anyhow::anyhow!("{stdout}{stderr}").context(format!("{:?}", self.0)));
        Ok(stdout.into_owned())
    }

    #[track_caller]
    pub fn run(self) -> String {
        match self.try_run() {
            Ok(output) => output,
            Err(error) => panic!("{error:#}"),
        }
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.argument("--output=json").run()).expect("JSON from kubectl")
    }

    /// What kubectl printed for a command that must fail.
    #[track_caller]
    pub fn refusal(self) -> String {
        let command = format!("{:?}", self.0);
        match self.try_run() {
            Ok(output) => panic!("{command} should have been refused, but printed: {output}"),
            Err(error) => error.root_cause().to_string(),
        }
    }

    pub fn spawn(mut self) -> Child {
        self.0.stdout(Stdio::piped()).spawn().expect("kubectl on the PATH")
    }
}
