use std::{collections::VecDeque, future::pending, sync::Mutex};

use ebb_link::helper::Action;

use super::*;

/// Gives one result for each letter: `p` passes, `f` fails, `c` finds the port closed and `h` hangs. The last repeats.
struct Script {
    results: VecDeque<char>,
    start: Instant,
    /// Each change of readiness and each line of the log, after its time in whole seconds.
    events: Mutex<Vec<String>>,
}

impl ProbeTarget for Script {
    async fn check(&mut self, _: &Probe, _: Stage) -> Result<(), Failure> {
        match if self.results.len() > 1 { self.results.pop_front().unwrap() } else { self.results[0] } {
            'p' => Ok(()),
            'h' => pending().await,
            letter => Err(Failure { error: anyhow!("{letter}"), is_port_closed: letter == 'c' }),
        }
    }

    fn set_ready(&self, is_ready: bool) {
        self.log(if is_ready { "ready" } else { "unready" });
    }

    fn log(&self, message: &str) {
        self.events.lock().unwrap().push(format!("{} {message}", self.start.elapsed().as_secs()));
    }
}

fn prober(results: &str) -> Prober<Script> {
    Prober::new(Script { results: results.chars().collect(), start: Instant::now(), events: Mutex::default() })
}

fn events(prober: Prober<Script>) -> Vec<String> {
    prober.target.events.into_inner().unwrap()
}

const PROBE: Probe = Probe {
    action: Action::Tcp,
    port: 8080,
    initial_delay_seconds: 0,
    period_seconds: 10,
    timeout_seconds: 1,
    success_threshold: 1,
    failure_threshold: 3,
};

#[tokio::test(start_paused = true)]
async fn readiness_changes_after_its_thresholds_and_a_repeated_failure_is_logged_once() {
    let (mut prober, probe) = (prober("ccppffpf"), Probe { initial_delay_seconds: 2, success_threshold: 2, ..PROBE });
    timeout(Duration::from_secs(100), prober.run_readiness(&probe)).await.unwrap_err();
    assert_eq!(events(prober), ["12 ready", "72 unready", "72 the app is not ready: f"]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_port_ends_readiness_whatever_the_threshold() {
    let mut prober = prober("pc");
    prober.run_readiness(&PROBE).await;
    assert_eq!(events(prober), ["0 ready", "10 unready"]);
}

#[tokio::test(start_paused = true)]
async fn startup_fails_only_at_its_limit_and_is_quiet_at_first() {
    let limit = Some(Duration::from_secs(30));
    prober("cfhp").run_startup(&PROBE, limit).await.unwrap();
    let mut prober = prober("c");
    assert_eq!(prober.run_startup(&PROBE, limit).await.unwrap_err().to_string(), "c");
    assert_eq!(prober.created.elapsed().as_secs(), 30);
    assert_eq!(events(prober), ["5 the app has not started: c"]);
}

#[tokio::test(start_paused = true)]
async fn liveness_fails_after_enough_failures_in_a_row() {
    let mut prober = prober("ffpfch");
    assert_eq!(prober.run_liveness(&PROBE).await.to_string(), "no answer within 1s");
    assert_eq!(prober.created.elapsed().as_secs(), 51);
    assert!(events(prober).is_empty());
}
