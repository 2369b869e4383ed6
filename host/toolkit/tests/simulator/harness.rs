use std::{fs, path::PathBuf, sync::LazyLock};

use clap::Parser;
use ebb_sandbox::Sandbox;
use ebb_toolkit::simulator::{Options, run_into};
use serde_json::Value;

/// With a cache, so that not every test compiles its policies.
pub static SANDBOX: LazyLock<Sandbox> =
    LazyLock::new(|| Sandbox::new(Some(ebb_testing::code_cache().into())).expect("a sandbox"));

/// The test policy, which misbehaves on request.
pub static FAULTY: LazyLock<PathBuf> = LazyLock::new(|| ebb_testing::component("faulty"));

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    options: Options,
}

#[derive(Debug)]
pub struct Run {
    pub results: String,
    pub stderr: String,
    pub page: String,
}

/// Spaces separate the arguments, and `~` stands for a space within one. `FAULTY` stands for that policy's file.
pub fn simulate(arguments: &str, trace: Option<&str>) -> Result<Run, String> {
    let folder = tempfile::tempdir().expect("a folder");
    let (file, page) = (folder.path().join("trace.csv"), folder.path().join("report.html"));
    let word = |word: &str| if word == "FAULTY" { FAULTY.clone() } else { word.replace('~', " ").into() };
    let mut words = Vec::from_iter(["simulate"].into_iter().chain(arguments.split(' ')).map(word));
    words.extend(["--report".into(), page.clone()]);
    if let Some(trace) = trace {
        fs::write(&file, trace).expect("a trace");
        words.extend(["--trace".into(), file]);
    }
    let options = CommandLine::try_parse_from(words).map_err(|error| error.to_string())?.options;
    let (mut results, mut stderr) = (Vec::new(), Vec::new());
    run_into(&options, &SANDBOX, &mut results, &mut stderr).map_err(|error| format!("{error:#}"))?;
    let text = |bytes| String::from_utf8(bytes).expect("text");
    Ok(Run { results: text(results), stderr: text(stderr), page: fs::read_to_string(page).expect("a page") })
}

pub fn json(arguments: &str, trace: Option<&str>) -> Value {
    let run = simulate(&format!("{arguments} --output json"), trace).expect("a simulation");
    serde_json::from_str(&run.results).expect("JSON")
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

/// A trace with a request at each of these seconds.
pub fn requests_at(seconds: &[f64]) -> String {
    seconds.iter().fold("time\n".into(), |text, second| format!("{text}{second}\n"))
}
