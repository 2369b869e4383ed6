//! Puts the app to sleep and wakes it, through its launchers.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use ebb_launcher::Action;
use ebb_link::helper::{ProbeKind, Standby};
use ebb_pod::{
    readiness::Stage,
    standby::{LIVENESS_INTERVAL, Sleeper, State, slow_wake_time},
};
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    app::App,
    state::{self, Startup},
};

/// A request waits this long for an app that is still ending. Then the pod counts as not ready, so that another starts.
const ENDING_TIMEOUT: Duration = Duration::from_millis(250);

/// Each run of an exec probe starts a process.
const MIN_EXEC_INTERVAL: Duration = Duration::from_millis(25);

/// A sidecar may listen only now and then, so the wait for that is short.
const LISTENING_INTERVAL: Duration = Duration::from_millis(5);
const LISTENING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Launched<'a> {
    app: &'a App,
    settings: &'a Standby,
    /// How long the app took to become ready at first.
    first_start: &'a OnceLock<Duration>,
}

pub async fn run(app: Arc<App>, settings: Standby) {
    let launched = Launched { app: &app, settings: &settings, first_start: &OnceLock::new() };
    tokio::join!(app.pod.standby.run(launched), launched.allow_sleep_while_ready(), launched.prepare_for_deletion());
}

impl Sleeper for Launched<'_> {
    async fn sleep(&mut self) {
        if !self.settings.stops {
            return self.request_all(Action::Pause).await;
        }
        let report_delay = async {
            self.app.pod.standby.until(State::is_wanted).await;
            self.report_slow_wake(ENDING_TIMEOUT, "is wanted again, but has not ended since its stop signal").await;
        };
        tokio::select! {
            () = self.request_all(Action::Stop) => {}
            () = report_delay => {}
        }
    }

    async fn wake(&mut self) {
        self.request_all(Action::Wake).await;
        if self.settings.stops {
            self.app.started.send_replace(Instant::now());
            let expected = slow_wake_time(self.first_start.get().copied());
            tokio::select! {
                () = self.until_started() => {}
                () = sleep(Duration::from_secs(self.settings.start_seconds.into())) => {}
                () = self.report_slow_wake(expected, "takes far longer to start again than it did at first") => {}
                () = self.until_launcher_is_missing() => {}
            }
            self.app.pod.state.send_modify(|state| state.is_slow_to_wake = false);
        }
    }
}

impl Launched<'_> {
    async fn request_all(self, action: Action) {
        let request = async |container: &String| {
            if let Err(error) = self.app.pod.launchers.request(container, action).await {
                eprintln!("{action:?} fails in the container {container}: {error:#}");
            }
        };
        join_all(self.settings.containers.iter().map(request)).await;
    }

    /// Never returns.
    async fn report_slow_wake(self, delay: Duration, cause: &str) {
        sleep(delay).await;
        eprintln!("the app {cause}");
        self.app.pod.state.send_modify(|state| state.is_slow_to_wake = true);
        pending().await
    }

    async fn until_launcher_is_missing(self) {
        self.app.pod.launchers.until_count(|count| count < self.settings.containers.len()).await;
    }

    /// Initial delays and periods do not apply: a request is waiting.
    async fn until_started(self) {
        let (app, settings) = (self.app, &self.app.pod.settings);
        let serving = async {
            let since = Instant::now();
            // A connection that is refused costs the app nothing.
            while !app.is_listening().await {
                sleep((since.elapsed() / 200).clamp(Duration::from_micros(1), Duration::from_millis(4))).await;
            }
            let stages = settings.startup.iter().map(|probe| (probe, Stage::Startup));
            for (probe, stage) in stages.chain([(&settings.probe, Stage::Readiness)]) {
                repeat_until_ok(Duration::ZERO, || app.run_own_probe(probe, stage)).await;
            }
        };
        tokio::join!(serving, self.until_kubelet_probes_pass(false), self.until_sidecars_listen());
    }

    /// Most sidecars have no probe, and a web server starts long before the app to which it passes requests.
    async fn until_sidecars_listen(self) {
        let listening = self.settings.containers.iter().skip(1).map(|container| {
            repeat_until_ok(LISTENING_INTERVAL, || self.app.pod.launchers.request(container, Action::CheckListening))
        });
        if timeout(LISTENING_TIMEOUT, join_all(listening)).await.is_err() {
            eprintln!(
                "a sidecar that listened before does not listen {LISTENING_TIMEOUT:?} after it was started again"
            );
        }
    }

    async fn until_kubelet_probes_pass(self, is_liveness: bool) {
        let probes = self.settings.probes.iter().enumerate().filter(|(_, probe)| probe.is_liveness == is_liveness);
        join_all(probes.map(|(index, probe)| {
            let min_interval = match probe.kind {
                _ if is_liveness => LIVENESS_INTERVAL,
                ProbeKind::Exec => MIN_EXEC_INTERVAL,
                _ => Duration::ZERO,
            };
            repeat_until_ok(min_interval, move || self.app.run_kubelet_probe(index, probe))
        }))
        .await;
    }

    /// The probes of a sleeping app pass, so one that is hung, or has not finished starting, must not fall asleep.
    async fn allow_sleep_while_ready(self) {
        let pod = &self.app.pod;
        let is_running = |state: &state::State| {
            state.ready && !state.stopping && (state.startup != Startup::Pending || pod.settings.startup.is_none())
        };
        loop {
            pod.until(is_running).await;
            pod.launchers.until_count(|count| count == self.settings.containers.len()).await;
            let allow = async {
                self.until_kubelet_probes_pass(false).await;
                self.first_start.get_or_init(|| self.app.started.borrow().elapsed());
                match pod.standby.allow_sleep_once_live(|| self.until_kubelet_probes_pass(true)).await {}
            };
            tokio::select! {
                biased;
                () = pod.until(|state| !is_running(state)) => {}
                () = self.until_launcher_is_missing() => {}
                () = allow => {}
            }
            pod.standby.set_can_sleep(false);
        }
    }

    /// A paused app must run to handle its SIGTERM. A stopped one has had that already.
    async fn prepare_for_deletion(self) {
        self.app.pod.until(|state| state.stopping).await;
        match self.settings.stops {
            true => self.request_all(Action::End).await,
            false => self.app.pod.standby.wake(),
        }
    }
}

async fn repeat_until_ok<F: Future<Output = anyhow::Result<()>>>(min_interval: Duration, check: impl Fn() -> F) {
    let since = Instant::now();
    while check().await.is_err() {
        sleep((since.elapsed() / 100).clamp(Duration::from_millis(2), Duration::from_secs(1)).max(min_interval)).await;
    }
}
