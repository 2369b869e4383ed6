//! Rollouts by the bundled strategies, as compiled components.

use ebb_api::{keys, rollout::PodLimit};
use ebb_kube::Key;

use super::*;

const MOVE: &str = "apply Ingress app, status";
const WITHDRAW: &str = "apply Ingress app, status, patch Revision app-00002";

fn using(strategy: &str, traffic: &str) -> Object {
    route(traffic).annotation(keys::ROLLOUT, strategy).annotation("ebb.dev/scale-ahead", "1h")
}

fn newest(created: u32, ready: u32) -> Object {
    let name = format!("app-{created:05}");
    configuration().generation(created.into()).latest_ready(ready).set("status.latestCreatedRevisionName", name)
}

/// `app-00001` has the traffic, and `app-00002` has just become ready.
fn released(name: &'static str, route: Object) -> Row {
    served(name, route).given([newest(2, 2), revision(2).ready(), autoscaler(1), autoscaler(2)])
}

fn at_first_step(name: &'static str) -> Row {
    released(name, using("canary", "latest 100% #next")).reconciled().at(1)
}

fn rolled_back(name: &'static str) -> Row {
    at_first_step(name).responses([(1, 2000, 0), (2, 21, 7)]).reconciled().at(2)
}

fn limits(row: Row, revision: u32, min: u32, max: Option<u32>) -> Row {
    row.holds("the pods have the right limit", move |it| {
        let revision = it.context.cluster.revisions.get(&Key::new(NAMESPACE, format!("app-{revision:05}"))).unwrap();
        ebb_autoscaler::pod_limit(&it.context.cluster, &revision).0 == PodLimit { min, max }
    })
}

#[tokio::test(start_paused = true)]
async fn canary_withdraws_a_failing_revision() {
    let rows = [
        released("the first step", using("canary", "latest 100% #next"))
            .writes(MOVE)
            .traffic("app-00001 latest 99%, app-00002 latest 1% #next")
            .condition("Ready Unknown RolloutInProgress has 1% of the traffic")
            .requeue(1),
        released("only the share that follows the latest moves", using("canary", "app-00001 90%, latest 10%"))
            .writes(MOVE)
            .traffic("app-00001 90%, app-00001 latest 9%, app-00002 latest 1%")
            .requeue(1),
        at_first_step("failures")
            .responses([(1, 2000, 0), (2, 21, 7)])
            .writes(WITHDRAW)
            .traffic("app-00001 latest 100% #next")
            .condition("Ready False RolledBack failed 7 of 21 requests (33.3%)"),
        at_first_step("a new leader has the failures so far")
            .responses([(1, 1000, 0), (2, 10, 4)])
            .reconciled()
            .at(2)
            .change(|fixture| fixture.context.rollout_meters.clear())
            .reconciled()
            .at(3)
            .responses([(1, 1000, 0), (2, 10, 1)])
            .writes(WITHDRAW)
            .condition("Ready False RolledBack failed 5 of 20"),
        at_first_step("a target that cannot be served holds up no rollback")
            .given([using("canary", "latest 100% #next, app-00009 #gone")])
            .responses([(1, 2000, 0), (2, 21, 7)])
            .writes(WITHDRAW)
            .traffic("app-00001 latest 99%, app-00001 latest 1% #next"),
        at_first_step("a strategy that is gone holds the traffic")
            .given([using("mine", "latest 100% #next")])
            .writes("apply CoreService app, apply CoreService next-app, apply Ingress app, status")
            .traffic("app-00001 latest 99%, app-00002 latest 1% #next")
            .condition("Ready Unknown RolloutStrategyFailed no rollout strategy of that name")
            .requeue(1),
        at_first_step("a yet newer Revision is compared with the old one")
            .given([newest(3, 3), revision(3).ready()])
            .writes(MOVE)
            .traffic("app-00001 latest 99%, app-00003 latest 1% #next")
            .requeue(1),
    ];
    check("Route app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn withdrawal_lasts_until_the_owner_decides_otherwise() {
    let canary = |traffic| using("canary", traffic);
    let rows = [
        rolled_back("time passes").at(9999).traffic("app-00001 latest 100% #next"),
        rolled_back("the status is lost, as in a restore")
            .given([newest(2, 2).with("status.latestReadyRevisionName", "null")])
            .edit("Route app status", "null")
            .writes("status")
            .traffic("app-00001 latest 100% #next")
            .condition("Ready False RolledBack 7 of 21"),
        rolled_back("the next Revision is not ready yet")
            .given([newest(3, 2), revision(3)])
            .writes("status")
            .traffic("app-00001 latest 100% #next")
            .condition("AllTrafficAssigned True")
            .requeue(60),
        rolled_back("fixed to the old Revision, and back")
            .given([canary("app-00001 100% #next")])
            .writes("status")
            .condition("AllTrafficAssigned True")
            .then()
            .given([canary("latest 100% #next")])
            .writes("status")
            .condition("Ready False RolledBack"),
        rolled_back("fixed to the new Revision, and back")
            .load(1, 0)
            .given([canary("app-00002 100% #next").annotation("ebb.dev/scale-ahead", "0s")])
            .reconciled()
            .given([canary("latest 100% #next").annotation("ebb.dev/scale-ahead", "0s")])
            .writes("status, patch Revision app-00002")
            .traffic("app-00002 latest 100% #next")
            .has("Revision app-00002 metadata.annotations", "{ebb.dev/withdrawn: null}"),
    ];
    check("Route app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn new_revision_starts_no_pod_before_there_is_room() {
    let created =
        |name, route| served(name, route).given([newest(2, 1), revision(2), autoscaler(1), ready_pod(1, "old")]);
    let replacing = |name| created(name, using("replace", "latest 100%")).given([autoscaler(2)]).reconciled().at(1);
    let rows = [
        limits(created("canary lets it start", using("canary", "latest 100%")), 2, 0, None)
            .writes("status")
            .requeue(60),
        limits(limits(created("it cannot start yet", using("replace", "latest 100%")), 2, 0, Some(0)), 1, 0, None)
            .writes("status")
            .condition("Ready True")
            .requeue(60),
        limits(limits(replacing("the old pod is still there"), 2, 0, Some(0)), 1, 0, Some(0))
            .condition("Ready Unknown RolloutInProgress ending the old revision's pods")
            .requeue_ms(250),
        limits(replacing("the old pod is gone").remove("Pod old"), 2, 1, None)
            .writes("status")
            .traffic("app-00001 latest 100%")
            .requeue_ms(250),
        limits(replacing("a strategy that fails gives the old pod back"), 1, 0, None)
            .given([using("mine", "latest 100%")])
            .writes(ALL)
            .requeue(1),
        limits(created("other traffic needs the old pod", using("replace", "app-00001 50%, latest 50%")), 1, 0, None)
            .given([autoscaler(2)])
            .writes("status")
            .condition("Ready Unknown RolloutStrategyFailed has other traffic")
            .requeue(1),
    ];
    check("Route app", rows).await;

    let unasked = row("the strategy has not been asked").given([newest(2, 1), revision(2)]);
    let unasked = unasked.given([using("canary", "latest 100%").serving("app-00001 latest 100%")]);
    check("DomainMapping none.example.org", [limits(unasked, 2, 0, Some(0))]).await;
}
