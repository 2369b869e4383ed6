//! A build adapter that creates the build as it is given, and calls it done once it exists.
//!
//! For the image `localhost/loop` it never answers how the build stands.

use ebb_sdk::{
    Fault, Kind, Object,
    build::{self, Adapter, Progress, Request, Running},
};

struct Minimal;

impl Adapter for Minimal {
    fn kinds() -> Vec<Kind> {
        vec![Kind { api_version: "batch/v1".into(), kind: "Job".into() }]
    }

    fn plan(request: &Request) -> Result<Vec<Object>, Vec<Fault>> {
        if request.image.is_empty() {
            return Err(vec![Fault { key: "image".into(), message: "must be set".into() }]);
        }
        Ok(vec![request.build.clone()])
    }

    fn observe(request: &Request, observed: &[Object]) -> Progress {
        while std::hint::black_box(request.image == "localhost/loop") {}
        if observed.contains(&request.build) {
            return Progress::Succeeded(None);
        }
        Progress::Running(Running { message: format!("building {}", request.image), pod_labels: vec![] })
    }
}

build::export!(Minimal);
