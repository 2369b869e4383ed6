//! Builds through Tekton's TaskRuns and PipelineRuns.

use ebb_build_kit::{self as kit, items, text};
use ebb_sdk::{
    Fault, Kind, Object,
    build::{self, Adapter, Progress, Request},
};
use serde_json::Value;

/// Where each version keeps a run's results.
const RESULTS: [&str; 3] = ["results", "taskResults", "pipelineResults"];

/// The names under which Tekton's catalog reports the image.
const DIGESTS: [&str; 3] = ["IMAGE_DIGEST", "APP_IMAGE_DIGEST", "DIGEST"];

struct Tekton;

impl Adapter for Tekton {
    fn kinds() -> Vec<Kind> {
        let kinds = |version| {
            ["TaskRun", "PipelineRun"]
                .map(|kind| Kind { api_version: format!("tekton.dev/{version}"), kind: kind.into() })
        };
        ["v1", "v1beta1"].into_iter().flat_map(kinds).collect()
    }

    fn plan(request: &Request) -> Result<Vec<Object>, Vec<Fault>> {
        Ok(vec![kit::as_given(request)?.to_string()])
    }

    fn observe(_: &Request, observed: &[Object]) -> Progress {
        let (run, pods) = kit::split_observed(observed);
        let results = RESULTS.iter().flat_map(|field| items(&run["status"][field]));
        let mut named =
            results.filter(|result| DIGESTS.contains(&&*text(&result["name"]).to_uppercase().replace('-', "_")));
        match kit::progress_from_succeeded(&run, named.find_map(|result| kit::digest(text(&result["value"])))) {
            // A PipelineRun only counts its failed tasks.
            Progress::Failed(failure) if run["kind"] == "PipelineRun" => {
                let step = pods.iter().find_map(failed_step).unwrap_or_default();
                kit::failed(&failure.reason, step + &failure.message)
            }
            progress => progress,
        }
    }
}

fn failed_step(pod: &Value) -> Option<String> {
    let steps = kit::steps(pod);
    let (step, code) = steps.iter().find_map(|step| Some((step, kit::exit_code(step).filter(|code| *code != 0)?)))?;
    let (name, task) = (text(&step["name"]), text(&pod["metadata"]["labels"]["tekton.dev/pipelineTask"]));
    Some(format!(
        "Step {:?} of the task {task:?} exited with code {code}. ",
        name.strip_prefix("step-").unwrap_or(name)
    ))
}

build::export!(Tekton);
