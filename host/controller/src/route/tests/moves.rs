use ebb_kube::Key;

use super::*;

const MOVE: &str = "apply Ingress app, status";
const ROLLOUT_DURATION: &str = "serving.knative.dev/rollout-duration";

/// `app-00001` has the traffic, and `app-00002` has just become the latest ready Revision.
fn second_is_ready(name: &'static str, route: Object) -> Row {
    let second = revision(2).ready().set("spec.containerConcurrency", 1);
    served(name, route).given([configuration().latest_ready(2), second, autoscaler(1), autoscaler(2)])
}

/// The Route has requested three pods of `app-00002`.
fn waiting(name: &'static str) -> Row {
    second_is_ready(name, route("latest 100%")).load(1, 3).reconciled()
}

fn requests(row: Row, expected: Option<u32>) -> Row {
    let revision = Key::new(NAMESPACE, "app-00002");
    row.holds("the right pods are requested", move |it| it.context.scaling.warmups.pods_for(&revision) == expected)
}

#[tokio::test(start_paused = true)]
async fn rollout_duration_moves_traffic_gradually() {
    let slow = |traffic, duration| route(traffic).annotation(ROLLOUT_DURATION, duration);
    let failed_trial = revision(2)
        .set("spec.containerConcurrency", 1)
        .condition("Ready False ExitCode7")
        .with("status.annotations", r#"{ebb.dev/trial: '{"began": "2027-01-01T00:00:00Z", "requiredSeconds": 13}'}"#);
    let rows = [
        second_is_ready("no duration", route("latest 100%")).writes(MOVE).traffic("app-00002 latest 100%"),
        second_is_ready("from start to end", slow("latest 100%", "99s"))
            .writes(MOVE)
            .traffic("app-00001 latest 99%, app-00002 latest 1%")
            .condition("Ready Unknown RolloutInProgress")
            .requeue(1)
            .then()
            .at(49)
            .writes(MOVE)
            .traffic("app-00001 latest 50%, app-00002 latest 50%")
            .requeue(1)
            .then()
            .at(99)
            .writes(MOVE)
            .traffic("app-00002 latest 100%")
            .status("{annotations: {ebb.dev/rollouts: null}}"),
        second_is_ready("a tag moves at once", slow("latest 100% #next", "10h"))
            .writes(MOVE)
            .traffic("app-00001 latest 99%, app-00002 latest 1% #next")
            .requeue(360),
        second_is_ready("duration from config-network", route("latest 100%"))
            .config("config-network", "{rollout-duration: '200'}")
            .writes(MOVE)
            .requeue(2),
        second_is_ready("a shorter duration ends it", slow("latest 100%", "10h"))
            .reconciled()
            .given([slow("latest 100%", "1s")])
            .reconciled()
            .at(1)
            .writes(MOVE)
            .traffic("app-00002 latest 100%"),
        second_is_ready("a failed trial ends it, though a tag fails", slow("latest 100%", "10h"))
            .reconciled()
            .given([slow("latest 100%, app-00002 #new", "10h"), configuration().latest_ready(1), failed_trial])
            .writes(MOVE)
            .condition("Ready False RevisionMissing")
            .traffic("app-00001 latest 99%, app-00001 latest 1%"),
    ];
    check("Route app", rows).await;
}

#[tokio::test(start_paused = true)]
async fn traffic_waits_for_the_pods_that_the_load_needs() {
    let new = |name| second_is_ready(name, route("latest 100%")).load(1, 3);
    let moves = |row: Row| requests(row.writes(MOVE).traffic("app-00002 latest 100%"), None);
    let rows = [
        requests(new("no pods"), Some(3))
            .writes("status")
            .condition("Ready Unknown ScalingUp 0 of 3")
            .traffic("app-00001 latest 100%")
            .requeue(1),
        waiting("too few pods")
            .given([ready_pod(2, "a")])
            .writes("status")
            .condition("Ready Unknown ScalingUp 1 of 3")
            .requeue(1),
        requests(second_is_ready("a pod in standby is woken first", route("latest 100%")).load(1, 1), Some(1))
            .given([ready_pod(2, "a")])
            .edit(
                "PodAutoscaler app-00002 status.standby",
                "{mode: stopped, since: '2027-01-01T00:00:00.000000Z', until: '2027-01-01T01:00:00Z'}",
            )
            .writes("status")
            .condition("Ready Unknown ScalingUp 0 of 1")
            .requeue(1),
        moves(waiting("enough pods").given([ready_pod(2, "a"), ready_pod(2, "b"), ready_pod(2, "c")])),
        requests(new("max-scale"), Some(2))
            .given([autoscaler(2).annotation("autoscaling.knative.dev/max-scale", "2")])
            .writes("status")
            .requeue(1),
        moves(waiting("the old Revision fails a third of its requests").responses([(1, 30, 10)])),
        moves(waiting("the old Revision has failed").given([revision(1).condition("Ready False ExitCode7")])),
        waiting("the old Revision fails few requests").responses([(1, 100, 1)]).requeue(1),
        served("a target at 0% stays listed", route("app-00001 100%, latest 0%"))
            .given([configuration().latest_ready(2), revision(2).ready(), autoscaler(1), autoscaler(2)])
            .reconciled()
            .given([route("app-00001 50%, latest 50%")])
            .load(1, 3)
            .writes("status")
            .traffic("app-00001 100%, app-00002 latest 0%")
            .requeue(1),
        moves(waiting("the load has gone").load(1, 0)),
        moves(waiting("a quota has no room").given([deployment(2).condition("ReplicaFailure True FailedCreate")])),
        moves(waiting("no node has room").given([pending_pod(2, "a").condition("PodScheduled False Unschedulable")])),
        moves(waiting("the time is up").at(119).requeue(1).then().at(120)),
        waiting("the annotation ends the wait")
            .given([route("latest 100%").annotation("ebb.dev/scale-ahead", "0s")])
            .writes(ALL)
            .traffic("app-00002 latest 100%"),
        waiting("a move that has begun does not queue its own Route")
            .given([route("latest 100%").annotation("ebb.dev/scale-ahead", "0s")])
            .change(|fixture| {
                let context = fixture.context.clone();
                fixture.context.links.subscribe(move |event| {
                    if let ebb_link_server::LinkEvent::Activity(revision) = event {
                        assert_eq!(context.scaling.warmups.routes_waiting_for(revision), []);
                    }
                });
            })
            .writes(ALL),
        waiting("a tag does not wait")
            .given([route("latest 100%, app-00002 #new")])
            .writes("apply CoreService new-app, apply Ingress app, status")
            .traffic("app-00001 latest 100%, app-00002 0% #new")
            .requeue(1),
        second_is_ready(
            "a small step of a rollout does not wait",
            route("latest 100%").annotation(ROLLOUT_DURATION, "99s"),
        )
        .load(1, 300)
        .writes(MOVE)
        .traffic("app-00001 latest 99%, app-00002 latest 1%")
        .requeue(1),
        requests(waiting("the Route is deleted").remove("Route app"), None),
    ];
    check("Route app", rows).await;
}
