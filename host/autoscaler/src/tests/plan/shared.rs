//! A revision in the shared runner, whose instances are only a count.

use ebb_sandbox::autoscaler::{Horizontal, Scale};

use super::case::{Case, check, created, running};

fn served(count: u32) -> Case {
    running(count).shared(true)
}

#[test]
fn count_holds_at_once_with_no_write_but_the_status() {
    check([
        (served(1).wants(40), "status 40 (load) Active, event Scaled, after 2s"),
        (served(1).wants(40).applied(), "idle"),
        (served(1).wants(40).annotated("max-scale=3"), "status 3 (max-scale) Active, event Scaled, after 2s"),
        (served(0).annotated("min-scale=2"), "status 2 (min-scale) Active, event Scaled, after 2s"),
        (served(3).wants(0), "status 0 (load) NoTraffic, event Scaled, after 2s"),
        (served(3).wants(0).standby("paused", "1h"), "status 0 (load) NoTraffic, event Scaled, after 2s"),
        (served(0), "idle"),
        (served(3).ticking(), "batch"),
    ]);
    assert_eq!(served(1).wants(40).applied().autoscaler["status"]["actualScale"], 40);
}

#[test]
fn instances_are_starting_until_a_runner_has_the_revision() {
    let compiling = || created().shared(false).applied();
    check([
        (created().shared(false), "status 1 (initial-scale) Queued, event Scaled, after 2s"),
        (compiling().shared(true), "status 0 (load) NoTraffic, event Scaled, after 2s"),
        (compiling().wants(1).shared(true), "status 1 (initial-scale) Active, idle"),
        (running(2).shared(false), "status 2 (load) Queued, idle"),
        (
            created().shared(false).at(150).applied().shared(true),
            "status 1 (trying to start an instance) Active, event Scaled, after 2s",
        ),
    ]);
}

#[test]
fn request_that_has_already_ended_raises_the_count_whatever_the_policy_says() {
    let arrived = |case: Case| case.with(|case| case.inputs.load.has_arrivals = true);
    check([
        (served(0).requests(1, 0), "status 1 (there are requests) Active, event Scaled, after 2s"),
        (arrived(served(0)), "status 1 (there are requests) Active, event Scaled, after 2s"),
        (arrived(running(0)), "idle"),
    ]);
}

#[test]
fn handing_over_is_reported_and_waits_for_a_deployment() {
    let horizontal = Horizontal { metric: "cpu".into(), target: None, stabilization_seconds: None };
    let delegating = || served(2).recommending(|it| it.scale = Scale::Delegate(horizontal.clone()));
    let moved = || delegating().applied().unshared().replicas(2).ready(2);
    check([
        (delegating(), "status 2 (load) Active, Delegated, idle"),
        (moved(), "HPA from 1, idle"),
        (
            moved().wants(2).recommending(|it| it.failure = Some("it trapped".into())),
            "status 2 (load) Active, PolicyFailed, Delegated, event PolicyFailed, idle",
        ),
        (moved().wants(2), "status 2 (load) Active, idle"),
    ]);
}
