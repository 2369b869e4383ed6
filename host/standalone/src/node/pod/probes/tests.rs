use parking_lot::Mutex;
use serde_json::json;

use super::*;

/// Its probes pass from `passes_at`, except its liveness probe, which never does.
struct HungApp {
    since: Instant,
    passes_at: Duration,
    /// When the container counted as started, and when its readiness probe counted as passed.
    ready_at: Mutex<Vec<Duration>>,
}

impl ProbeTarget for &HungApp {
    async fn check(&mut self, _: &helper::Probe, stage: Stage) -> Result<(), Failure> {
        let passes = stage != Stage::Liveness && self.since.elapsed() >= self.passes_at;
        passes.then_some(()).ok_or_else(|| anyhow!("no answer").into())
    }

    fn set_ready(&self, is_ready: bool) {
        assert!(is_ready, "the app became unready");
        self.ready_at.lock().push(self.since.elapsed());
    }

    fn log(&self, _: &str) {}
}

fn checks() -> Checks {
    let check = |delay: u32, successes: u32| {
        let probe = json!({
            "httpGet": {"port": 8080}, "initialDelaySeconds": delay, "periodSeconds": 10,
            "successThreshold": successes, "failureThreshold": 3,
        });
        Check::of_kubelet(&serde_json::from_value(probe).unwrap(), 8080)
    };
    let startup = Some((check(20, 1), Duration::from_secs(30)));
    Checks { startup, readiness: vec![check(25, 2)], liveness: Some(check(100, 1)) }
}

#[tokio::test(start_paused = true)]
async fn a_wake_waits_for_no_delay_or_period_and_liveness_still_catches_a_hung_app() {
    // In milliseconds: the containers' age, when probes begin to pass, when the app is ready, and when it is given up.
    for (start, age, passes_at, ready, given_up) in [
        (Start::First, 0, 200, 35_000..35_010, 120_000),
        (Start::AfterStop, 0, 200, 200..215, 120_000),
        // The startup probe allows as much time as with its initial delay.
        (Start::AfterStop, 0, 45_000, 45_000..45_260, 120_000),
        (Start::AfterPause, 40_000, 0, 0..1, 80_000),
        (Start::AfterPause, 500_000, 200, 0..1, 20_000),
    ] {
        let passes_at = Duration::from_millis(passes_at);
        let app = HungApp { since: Instant::now(), passes_at, ready_at: Mutex::default() };
        let checks = checks().adjust(start, Duration::from_millis(age));
        probe_container(&checks, start, |_| &app).await;
        let ready_at = app.ready_at.lock().clone();
        assert!(ready_at.len() == 2 && ready.contains(&ready_at[1].as_millis()), "{start:?}: {ready_at:?}");
        assert_eq!(app.since.elapsed().as_secs(), given_up / 1000, "{start:?}");
    }
}
