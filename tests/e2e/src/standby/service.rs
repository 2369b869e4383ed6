//! A Service that stands by, and how a test sees that its app sleeps.

use std::thread;

use anyhow::ensure;
use serde_json::Value;

use crate::{
    harness::{App, HttpClient, Object, Test, engine, eventually, items, text},
    needs::Need,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Paused,
    Stopped,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Stopped => "stopped",
        }
    }

    /// It is named after the mode.
    pub fn app(self) -> App {
        soon_idle(self.name()).annotation("ebb.dev/standby", self.name())
    }
}

/// Its policy asks for no pods, so its count is zero about two seconds after a request.
pub fn soon_idle(name: &str) -> App {
    let app = App::named(name).scaling("class", "faulty.autoscaling.ebb.dev");
    app.annotation("autoscaling.ebb.dev/pods", "0").env("LOG_SIGNALS", "true")
}

/// Runs the two side by side.
pub fn in_both_modes(check: impl Fn(Mode) + Sync) {
    thread::scope(|scope| {
        for mode in [Mode::Paused, Mode::Stopped] {
            let name = format!("{}, {}", thread::current().name().unwrap_or_default(), mode.name());
            let check = &check;
            thread::Builder::new().name(name).spawn_scoped(scope, move || check(mode)).expect("a thread");
        }
    });
}

pub struct Service<'a> {
    test: &'a Test,
    mode: Mode,
    name: String,
    pub client: HttpClient,
    /// The app's latest report.
    pub report: Value,
}

impl<'a> Service<'a> {
    #[track_caller]
    pub fn deploy(test: &'a Test, mode: Mode, app: App) -> Self {
        let client = test.deploy(&app);
        Self { test, mode, name: app.name().into(), report: client.get("/"), client }
    }

    pub fn pod_name(&self) -> &str {
        text(&self.report["pod"])
    }

    pub fn pod(&self) -> Object {
        self.test.object("pod", self.pod_name())
    }

    pub fn revision(&self) -> Object {
        self.test.object("revision", &format!("{}-00001", self.name))
    }

    /// Has the policy ask for this many pods.
    #[track_caller]
    pub fn set_count(&self, count: u32) {
        let autoscaler = self.test.object("podautoscaler", &format!("{}-00001", self.name));
        autoscaler.kubectl("annotate --overwrite").argument(format!("autoscaling.ebb.dev/pods={count}")).run();
        autoscaler.until_status("desiredScale", count);
    }

    /// Runs the test app's command of these words, by `kubectl exec`.
    pub fn try_exec(&self, container: &str, words: &str) -> anyhow::Result<String> {
        self.test
            .kubectl(&format!("exec {} --container={container} -- /ebb-test-app {words}", self.pod_name()))
            .try_run()
    }

    /// Waits until the Revision is in standby and the app sleeps. The status alone may still show a standby that the
    /// latest request has ended.
    #[track_caller]
    pub fn until_asleep(&self) {
        self.revision().until("is in standby", |revision| revision["status"]["standby"]["mode"] == self.mode.name());
        if Need::Kubelet.is_met() {
            self.until_processes_sleep("user-container", 1);
        } else {
            self.until_engine_shows_sleep();
        }
    }

    #[track_caller]
    fn until_engine_shows_sleep(&self) {
        let name = format!("_{}_{}_user-container", self.test.name, self.pod_name());
        let id = engine(&format!("ps --all --quiet --filter=name={name}")).run();
        assert_eq!(id.lines().count(), 1, "the containers named {name}: {id}");
        eventually(&format!("the container of {} is {}", self.pod_name(), self.mode.name()), || {
            let state = engine("inspect --format={{.State.Status}}").argument(id.trim()).try_run()?;
            let is_asleep = match self.mode {
                Mode::Paused => state.trim() == "paused",
                // The app has run before, so the last two mean that its next start is being prepared.
                Mode::Stopped => ["stopped", "exited", "created", "initialized"].contains(&state.trim()),
            };
            ensure!(is_asleep, "its state is {state:?}");
            Ok(())
        });
    }

    /// Waits until the container's `count` servers are all stopped by signal, or have all ended.
    #[track_caller]
    pub fn until_processes_sleep(&self, container: &str, count: usize) {
        let expected = if self.mode == Mode::Paused { "T".repeat(count) } else { String::new() };
        eventually(&format!("{container} of {} is {}", self.pod_name(), self.mode.name()), || {
            let states = self.try_exec(container, "states")?;
            ensure!(states.trim() == expected, "its processes' states are {states:?}");
            Ok(())
        });
    }

    /// Requires an answer from the same pod: from the same process if the app was paused, and else from a new one.
    #[track_caller]
    pub fn wake(&mut self) {
        if self.mode == Mode::Stopped {
            self.until_logged("the app has ended", |log| log.ends_with("SIGTERM\n"));
        }
        let report = self.client.get("/");
        assert_eq!(report["pod"], self.report["pod"]);
        self.assert_woken(&self.report, &report);
        self.report = report;
    }

    /// For the reports of one server, from before and after a sleep.
    #[track_caller]
    pub fn assert_woken(&self, before: &Value, after: &Value) {
        assert_eq!(text(&before["run"]) == text(&after["run"]), self.mode == Mode::Paused, "{before:#}\n{after:#}");
    }

    /// Waits until the app's log passes `check`, and returns it.
    #[track_caller]
    pub fn until_logged(&self, what: &str, check: impl Fn(&str) -> bool) -> String {
        eventually(&format!("the log shows that {what}"), || {
            let log = self.test.kubectl(&format!("logs {}", self.pod_name())).try_run()?;
            ensure!(check(&log), "{log}");
            Ok(log)
        })
    }

    /// Returns the status of the app's container.
    #[track_caller]
    pub fn until_restarted(&self) -> Value {
        let status = |pod: &Value| {
            let mut statuses = items(&pod["status"]["containerStatuses"]).iter();
            statuses.find(|status| status["name"] == "user-container").cloned().unwrap_or_default()
        };
        status(&self.pod().until("has restarted", |pod| status(pod)["restartCount"] == 1))
    }

    #[track_caller]
    pub fn assert_no_restart(&self) {
        let pod = self.pod().until_ready();
        let statuses = items(&pod["status"]["containerStatuses"]);
        assert!(!statuses.is_empty() && statuses.iter().all(|status| status["restartCount"] == 0), "{pod:#}");
    }
}
