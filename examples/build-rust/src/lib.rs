//! A build adapter for a build system of your own: it creates the ImageBuild that it is given, and reads its phase.

use ebb_sdk::{
    Failure, Fault, Kind, Object,
    build::{self, Adapter, Progress, Request, Running},
};
use serde_json::{Value, json};

struct ImageBuilds;

impl Adapter for ImageBuilds {
    fn kinds() -> Vec<Kind> {
        vec![Kind { api_version: "example.com/v1".into(), kind: "ImageBuild".into() }]
    }

    fn plan(request: &Request) -> Result<Vec<Object>, Vec<Fault>> {
        let mut build = read(&request.build);
        if !build["spec"]["repository"].is_string() {
            return Err(vec![Fault { key: "spec.repository".into(), message: "must be a Git URL".into() }]);
        }
        build["metadata"] = json!({"namespace": request.name.namespace, "name": request.name.name});
        build["spec"]["output"] = json!(request.image);
        Ok(vec![build.to_string()])
    }

    fn observe(_: &Request, observed: &[Object]) -> Progress {
        let build = observed.iter().map(|object| read(object)).find(|object| object["kind"] == "ImageBuild");
        let status = &build.unwrap_or_default()["status"];
        let message = status["message"].as_str().unwrap_or_default().into();
        match status["phase"].as_str() {
            Some("Done") => Progress::Succeeded(status["digest"].as_str().map(Into::into)),
            Some("Failed") => Progress::Failed(Failure { reason: "BuildFailed".into(), message }),
            _ => Progress::Running(Running { message, pod_labels: vec![] }),
        }
    }
}

fn read(object: &str) -> Value {
    serde_json::from_str(object).unwrap_or_default()
}

build::export!(ImageBuilds);

#[cfg(test)]
mod tests {
    use ebb_sdk::ObjectName;

    use super::*;

    #[test]
    fn reports_the_digest_of_a_finished_build() {
        let name = ObjectName { namespace: "team".into(), name: "app".into() };
        let request = Request { name, build: "{}".into(), image: "example.com/app".into(), configuration: vec![] };
        let done = json!({"kind": "ImageBuild", "status": {"phase": "Done", "digest": "sha256:1"}}).to_string();
        assert_eq!(ImageBuilds::observe(&request, &[done]), Progress::Succeeded(Some("sha256:1".into())));
    }
}
