use std::sync::Arc;

use anyhow::ensure;
use ebb_link::standby::{Order, ToHolder};
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::timeout};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct FakeApp {
    stops: bool,
    sleep_time: Duration,
    /// From a start until the probes pass.
    start_time: Duration,
    /// What a start after a stop takes beyond that.
    extra_wake_time: Duration,
    /// The step that the engine refuses.
    refuses: &'static str,
    killed: CancellationToken,
    is_hung: watch::Sender<bool>,
    /// Each step that has been taken to its end, and each warning.
    events: Arc<Mutex<Vec<String>>>,
}

impl FakeApp {
    fn step(&self, name: &str) -> anyhow::Result<()> {
        self.events.lock().push(name.into());
        ensure!(self.refuses != name, "the engine refuses");
        Ok(())
    }
}

impl App for FakeApp {
    fn stops(&self) -> bool {
        self.stops
    }

    async fn watch_awake(&self, start: Start, ready: &watch::Sender<bool>) -> End {
        if start != Start::AfterPause {
            sleep(self.start_time).await;
        }
        if start == Start::AfterStop {
            sleep(self.extra_wake_time).await;
        }
        ready.send_replace(true);
        pending().await
    }

    async fn until_live(&self) {
        until_is(&self.is_hung, false).await;
    }

    async fn sleep(&mut self) -> anyhow::Result<()> {
        sleep(self.sleep_time).await;
        self.step("sleep")
    }

    async fn watch_asleep(&self) -> End {
        self.killed.cancelled().await;
        End::Exited(0, Exit::default())
    }

    async fn wake(&mut self) -> anyhow::Result<()> {
        self.step("wake")
    }

    fn warn(&self, message: &str) {
        self.events.lock().push(message.into());
    }
}

#[derive(Clone, Default)]
struct Pod {
    standby: Standby,
    terminating: CancellationToken,
    reported: watch::Sender<bool>,
}

impl Pod {
    /// Returns when the app has begun to fall asleep, or is held awake.
    async fn start(&self, app: &FakeApp) -> JoinHandle<End> {
        self.standby.set_order(Order::Sleep { since: 1 });
        self.reported.send_replace(false);
        let (Self { standby, terminating, reported }, mut owned) = (self.clone(), app.clone());
        let cycle = tokio::spawn(async move {
            Cycle { standby: &standby, terminating: &terminating, reported: &reported }.run(&mut owned).await
        });
        sleep(app.start_time + SECOND / 10).await;
        cycle
    }

    fn hold(&self) -> BoxStream<'static, ToHolder> {
        self.standby.hold().boxed()
    }

    fn is_ready(&self) -> bool {
        *self.reported.borrow()
    }
}

async fn is_granted(hold: &mut BoxStream<'static, ToHolder>, within: Duration) -> bool {
    timeout(within, hold.next()).await.is_ok()
}

#[tokio::test(start_paused = true)]
async fn a_pod_stays_ready_in_standby_and_a_hold_waits_for_a_stopped_apps_probes() {
    for (stops, wake_seconds) in [(false, 0), (true, 5)] {
        let (pod, app) = (Pod::default(), FakeApp { stops, start_time: 5 * SECOND, ..FakeApp::default() });
        let _cycle = pod.start(&app).await;
        let changes = pod.reported.subscribe();
        for _ in 0..2 {
            sleep(3600 * SECOND).await;
            let began = Instant::now();
            pod.hold().next().await;
            assert_eq!(began.elapsed().as_secs(), wake_seconds);
        }
        assert_eq!(*app.events.lock(), ["sleep", "wake", "sleep", "wake"]);
        assert!(pod.is_ready() && !changes.has_changed().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_that_is_slow_to_end_is_unready_only_while_a_request_waits() {
    let (pod, app) = (Pod::default(), FakeApp { stops: true, sleep_time: 30 * SECOND, ..FakeApp::default() });
    let _cycle = pod.start(&app).await;
    sleep(10 * SECOND).await;
    assert!(pod.is_ready());
    let mut hold = pod.hold();
    assert!(!is_granted(&mut hold, 2 * ENDING_TIMEOUT).await && !pod.is_ready());
    assert!(is_granted(&mut hold, 20 * SECOND).await && pod.is_ready());
    assert_eq!(*app.events.lock(), ["sleep", "wake"]);
}

#[tokio::test(start_paused = true)]
async fn an_app_that_wakes_far_more_slowly_than_it_started_is_unready_until_it_has() {
    let (start_time, extra_wake_time) = (60 * SECOND, 100 * SECOND);
    let (pod, app) = (Pod::default(), FakeApp { stops: true, start_time, extra_wake_time, ..FakeApp::default() });
    let _cycle = pod.start(&app).await;
    let mut hold = pod.hold();
    assert!(!is_granted(&mut hold, 30 * SECOND + 2 * start_time - SECOND).await && pod.is_ready());
    assert!(!is_granted(&mut hold, 2 * SECOND).await && !pod.is_ready());
    assert!(is_granted(&mut hold, 30 * SECOND).await && pod.is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_deleted_pod_finishes_falling_asleep_and_does_not_wake() {
    for sleep_time in [Duration::ZERO, 10 * SECOND] {
        let (pod, app) = (Pod::default(), FakeApp { stops: true, sleep_time, ..FakeApp::default() });
        let cycle = pod.start(&app).await;
        pod.terminating.cancel();
        let mut hold = pod.hold();
        assert!(matches!(cycle.await.unwrap(), End::Drained));
        assert_eq!(*app.events.lock(), ["sleep"]);
        assert!(!is_granted(&mut hold, 60 * SECOND).await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_that_cannot_be_paused_keeps_running_and_the_user_is_told_once() {
    let (pod, app) = (Pod::default(), FakeApp { refuses: "sleep", ..FakeApp::default() });
    let _cycle = pod.start(&app).await;
    sleep(PAUSE_RETRY_DELAY + SECOND).await;
    let warning = "the app keeps running in standby, since it cannot be paused: the engine refuses";
    assert_eq!(*app.events.lock(), ["sleep", warning, "wake", "sleep", "wake"]);
    assert!(pod.is_ready() && is_granted(&mut pod.hold(), Duration::ZERO).await);
}

#[tokio::test(start_paused = true)]
async fn new_containers_serve_the_hold_that_lost_ones_left_waiting() {
    for (stops, refuses) in [(true, "sleep"), (true, "wake"), (false, "wake"), (false, "")] {
        let (pod, app) = (Pod::default(), FakeApp { stops, refuses, ..FakeApp::default() });
        let cycle = pod.start(&app).await;
        if refuses.is_empty() {
            app.killed.cancel();
            sleep(SECOND).await;
        }
        let mut hold = pod.hold();
        match cycle.await.unwrap() {
            End::Lost => assert!(
                app.events.lock().last().unwrap().contains(&format!("does not {refuses}").replace("sleep", "stop"))
            ),
            end => assert!(matches!(end, End::Exited(..)) && refuses.is_empty()),
        }

        let began = Instant::now();
        let replacement = FakeApp { stops, start_time: 5 * SECOND, ..FakeApp::default() };
        let granted = async { hold.next().await.map(|_| began.elapsed().as_secs()) };
        assert_eq!(tokio::join!(pod.start(&replacement), granted).1, Some(5));
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_that_hangs_after_a_wake_stays_awake_until_it_is_live_again() {
    let (pod, app) = (Pod::default(), FakeApp::default());
    let _cycle = pod.start(&app).await;
    pod.hold().next().await;
    app.is_hung.send_replace(true);
    sleep(3600 * SECOND).await;
    assert_eq!(*app.events.lock(), ["sleep", "wake"]);
    app.is_hung.send_replace(false);
    sleep(SECOND).await;
    assert_eq!(*app.events.lock(), ["sleep", "wake", "sleep"]);
}
