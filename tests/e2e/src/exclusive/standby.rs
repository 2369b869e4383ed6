//! Standby under the operator's settings, and with no controller.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::{
    harness::{App, Test, condition, environment, eventually, system, text},
    standby::{
        endings::last_words,
        probes::until_probed,
        processes::with_sidecar,
        service::{Mode, Service, in_both_modes, soon_idle},
    },
};

#[e2e(needs = [Exclusive, Install])]
fn app_wakes_with_no_controller() {
    let test = Test::start();
    let mut services = std::thread::scope(|scope| {
        let deploy = |mode: Mode| Service::deploy(&test, mode, mode.app());
        [Mode::Paused, Mode::Stopped].map(|mode| scope.spawn(move || deploy(mode))).map(|it| it.join().unwrap())
    });
    services.iter().for_each(|service| service.until_asleep());

    let _admitting = system::Undo::by(system::until_admitting);
    let _stopped = system::scale("controller", 0);
    for service in &mut services {
        service.until_asleep();
        service.wake();
    }
}

#[e2e(needs = [Exclusive])]
fn operator_sets_a_default_and_a_cap() {
    let test = Test::start();
    let _default = system::configure("config-autoscaler", "standby", "stopped");
    let cap = system::configure("config-autoscaler", "max-standby-for", "30m");
    let long = soon_idle("long").annotation("ebb.dev/standby-for", "2h");
    eventually("an apply warns of the cap", || {
        let outcome = test.kubectl("create --dry-run=server --warnings-as-errors").manifest(&long).try_run();
        ensure!(format!("{outcome:?}").contains("by max-standby-for"), "{outcome:?}");
        Ok(())
    });
    test.apply(soon_idle("declined").annotation("ebb.dev/standby", "none"));
    let mut service = Service::deploy(&test, Mode::Stopped, long);
    service.until_asleep();
    service.wake();
    test.object("ksvc", "declined").until_ready();
    test.until_service_pods("declined", 0);

    // A lower cap ends a standby that has already begun.
    service.until_asleep();
    system::namespace()
        .object("configmap", "config-autoscaler")
        .patch(json!({"data": {"max-standby-for": "1s"}}))
        .run();
    test.until_service_pods("long", 0);
    drop(cap);
}

#[e2e(needs = [Exclusive, Kubelet])]
fn sidecars_probes_spare_it_while_it_sleeps_and_hold_back_the_first_request() {
    let test = Test::start();
    let _probing = system::configure("config-features", "multi-container-probing", "enabled");
    let get = json!({"path": "/ready", "port": 9000});
    let probe = json!({"httpGet": get, "periodSeconds": 1, "timeoutSeconds": 2, "failureThreshold": 4});
    let variables = json!([{"name": "PORT", "value": "9000"}, {"name": "READY_AFTER_MS", "value": "500"}]);
    let sidecar = json!({"env": variables, "readinessProbe": probe, "livenessProbe": probe});
    in_both_modes(|mode| {
        let app = with_sidecar(mode, sidecar.clone());
        eventually("the feature is on", || test.kubectl("create --dry-run=server").manifest(&app).try_run());
        let service = Service::deploy(&test, mode, app);
        let before = service.client.get("/fetch/127.0.0.1:9000/");
        service.until_processes_sleep("side", 1);
        until_probed(&test, &service, "side", 5);

        let after = service.client.get("/fetch/127.0.0.1:9000/");
        assert_eq!((&after["pod"], &after["ready"]), (&before["pod"], &json!(true)));
        service.assert_woken(&before, &after);
        service.assert_no_restart();
    });
}

#[e2e(needs = [Exclusive, Kubelet])]
fn image_that_ebb_cannot_read_is_paused_but_stopped_only_with_a_command() {
    let test = Test::start();
    test.restrict();
    let registry = environment::variable("CLUSTER_REGISTRY");
    let _skipped = system::configure("config-deployment", "registries-skipping-tag-resolving", registry);
    let mut names = (0..).map(|number| format!("first-{number}"));
    eventually("the controller has the setting", || {
        let name = names.next().unwrap_or_default();
        test.deploy(&App::named(&name).scaling("initial-scale", "0"));
        let status = test.object("revision", &format!("{name}-00001")).get()["status"].take();
        ensure!(!status["containerStatuses"].to_string().contains('@'), "{status:#}");
        Ok(())
    });
    test.apply(soon_idle("unknown").annotation("ebb.dev/standby", "stopped").restricted());
    in_both_modes(|mode| {
        let app = mode.app().restricted().env("CHILDREN", "true");
        let app = if mode == Mode::Stopped { app.container("command", json!(["/ebb-test-app"])) } else { app };
        let mut service = Service::deploy(&test, mode, app);
        assert_eq!(service.pod().get()["spec"]["shareProcessNamespace"] == true, mode == Mode::Paused);
        service.until_processes_sleep("user-container", 3);
        service.wake();
        service.assert_no_restart();
        service.until_processes_sleep("user-container", 3);
        let words = last_words(&test, &service, || drop(service.pod().kubectl("delete --wait=false").run()));
        assert_eq!(words.ends_with("SIGTERM\n"), mode == Mode::Paused, "{words}");
    });

    let revision = test.object("revision", "unknown-00001").until_ready();
    let available = condition(&revision, "StandbyAvailable");
    assert!(available["status"] == "False" && text(&available["message"]).contains("command"), "{revision:#}");
    test.until_service_pods("unknown", 0);
}
