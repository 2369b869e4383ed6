//! Builds through any kind that reports the condition `Succeeded`.

use ebb_build_kit as kit;
use ebb_sdk::{
    Fault, Kind, Object,
    build::{self, Adapter, Progress, Request},
};

struct Generic;

impl Adapter for Generic {
    fn kinds() -> Vec<Kind> {
        Vec::new()
    }

    fn plan(request: &Request) -> Result<Vec<Object>, Vec<Fault>> {
        Ok(vec![kit::as_given(request)?.to_string()])
    }

    fn observe(_: &Request, observed: &[Object]) -> Progress {
        kit::progress_from_succeeded(&kit::split_observed(observed).0, None)
    }
}

build::export!(Generic);
