//! Calls that share one instance, as in a simulation.

use ebb_sandbox::capture;

use crate::components::{FAULTY, NOW_MS, observation};

#[test]
fn each_call_has_its_own_time_and_output_and_a_trap_harms_no_later_one() {
    let policy = FAULTY.sharing_an_instance();
    let decide = |misbehaviour, later_ms| {
        let mut observation = observation("autoscaling.ebb.dev", &[("misbehave", misbehaviour)]);
        observation.now_ms += later_ms;
        capture(|| policy.decide(&observation).map(|decision| decision.expect("no refusal").reason))
    };
    for later_ms in [0, 5000] {
        assert_eq!(decide("remember", later_ms).1, "remembering\n");
        assert_eq!(decide("nap", later_ms), (Ok(format!("woke at {}", NOW_MS + later_ms + 1)), String::new()));
        let message = decide("trap", later_ms).0.unwrap_err().to_string();
        assert!(message.contains("trap by request"), "{message}");
    }
}
