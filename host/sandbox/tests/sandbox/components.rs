//! Builds and loads the test plugins, once for all tests.

use std::{fs, sync::LazyLock, time::Duration};

use ebb_sandbox::{
    Error, Limits, Sandbox,
    autoscaler::{Bounds, Decision, Observation, Pods, Policy, Scale, Settings},
};

pub const NOW_MS: u64 = 1_800_000_000_000;

/// For tests that are not about time, which an unoptimised host could otherwise use up.
pub const LONG_TIME_LIMIT: Limits = Limits { time: Duration::from_secs(30), ..Limits::POLICY };

pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(None).expect("a sandbox"));

pub static FAULTY: LazyLock<Policy> =
    LazyLock::new(|| Policy::load(&SANDBOX, &component("faulty"), LONG_TIME_LIMIT).expect("a policy"));

pub fn component(name: &str) -> Vec<u8> {
    fs::read(ebb_testing::component(name)).expect("a built component")
}

/// An idle revision at zero, with parameters named without their prefix.
pub fn observation(prefix: &str, parameters: &[(&str, &str)]) -> Observation {
    let parameters = parameters.iter().map(|(name, value)| (format!("{prefix}/{name}"), value.to_string())).collect();
    Observation {
        now_ms: NOW_MS,
        settings: Settings { parameters, configuration: vec![], container_concurrency: 0 },
        history: vec![],
        in_flight: 0,
        queued: 0,
        pods: Pods { ready: 0, starting: 0, desired: 0, startup_ms: None },
        bounds: Bounds { min: 0, max: None },
        reachable: true,
        metrics: vec![],
        state: vec![],
    }
}

/// Calls the faulty policy, and checks that whatever it did leaves the next call unharmed.
pub fn faulty(parameters: &[(&str, &str)]) -> Result<Result<Decision, String>, Error> {
    call(&FAULTY, parameters)
}

/// The same within the default time limit, for calls that are meant to reach it.
pub fn faulty_with_default_limits(parameters: &[(&str, &str)]) -> Result<Result<Decision, String>, Error> {
    static POLICY: LazyLock<Policy> =
        LazyLock::new(|| Policy::load(&SANDBOX, &component("faulty"), Limits::POLICY).expect("a policy"));
    call(&POLICY, parameters)
}

fn call(policy: &Policy, parameters: &[(&str, &str)]) -> Result<Result<Decision, String>, Error> {
    let answer = policy.decide(&observation("autoscaling.ebb.dev", parameters));
    let next = FAULTY.decide(&observation("autoscaling.ebb.dev", &[("pods", "3")]));
    assert_eq!(next.map(|answer| answer.map(|decision| decision.scale)), Ok(Ok(Scale::Pods(3))));
    answer
}
