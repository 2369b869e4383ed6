//! A plugin that misbehaves is stopped, and the error says why.

use std::{sync::Barrier, thread};

use ebb_sandbox::{
    Error, Failures, Limits,
    autoscaler::{Policy, Scale},
};

use crate::components::{FAULTY, LONG_TIME_LIMIT, SANDBOX, component, faulty, faulty_with_default_limits, observation};

#[test]
fn computing_printing_and_sleeping_all_use_up_time() {
    for misbehaviour in ["loop", "chatter", "sleep"] {
        let message = faulty_with_default_limits(&[("misbehave", misbehaviour)]).unwrap_err().to_string();
        assert_eq!(message, "the plugin timed out after 100ms", "{misbehaviour}");
    }
}

#[test]
fn each_limit_on_size_has_its_error() {
    for (misbehaviour, message) in [
        ("hog", "the plugin ran out of memory: the limit is 64 MiB"),
        ("flood", "the plugin's output is too large: the limit is 4 MiB"),
        ("recurse", "the plugin trapped: call stack exhausted"),
    ] {
        assert_eq!(faulty(&[("misbehave", misbehaviour)]).unwrap_err().to_string(), message, "{misbehaviour}");
    }
}

#[test]
fn a_trap_carries_the_panic_message() {
    let message = faulty(&[("misbehave", "trap")]).unwrap_err().to_string();
    assert!(message.starts_with("the plugin trapped: trap by request (panic at "), "{message}");
    assert!(!message.contains('\n'));
}

#[test]
fn refusals_and_counts_are_the_callers_to_judge() {
    assert_eq!(faulty(&[("misbehave", "refuse")]), Ok(Err("refused by request".into())));
    assert_eq!(faulty(&[]).unwrap().unwrap().scale, Scale::Pods(1));
    for (misbehaviour, pods) in [("nonsense", u32::MAX), ("zero", 0)] {
        assert_eq!(faulty(&[("misbehave", misbehaviour)]).unwrap().unwrap().scale, Scale::Pods(pods));
    }
}

#[test]
fn state_and_history_are_capped() {
    assert_eq!(faulty(&[("state-bytes", "65536")]).unwrap().unwrap().state.len(), 65536);
    assert_eq!(faulty(&[("state-bytes", "65537")]), Err(Error::StateTooLarge { bytes: 65537 }));

    let configure =
        |seconds| FAULTY.configure(&observation("autoscaling.ebb.dev", &[("history-seconds", seconds)]).settings);
    assert_eq!(configure("3600").unwrap().unwrap().history_seconds, 3600);
    assert_eq!(configure("3601"), Err(Error::HistoryTooLong { seconds: 3601 }));
}

#[test]
fn a_higher_limit_lets_more_through() {
    let policy =
        Policy::load(&SANDBOX, &component("faulty"), Limits { output_bytes: 6 << 20, ..LONG_TIME_LIMIT }).unwrap();
    let decision = policy.decide(&observation("autoscaling.ebb.dev", &[("misbehave", "flood")])).unwrap().unwrap();
    assert_eq!(decision.reason.len(), 5 << 20);
}

#[test]
fn limits_cover_instantiation() {
    let loaded = Policy::load(&SANDBOX, &component("faulty"), Limits { memory_bytes: 1 << 16, ..LONG_TIME_LIMIT });
    assert_eq!(loaded.err(), Some(Error::OutOfMemory { limit: 1 << 16 }));
}

#[test]
fn more_calls_than_slots_wait_for_a_slot() {
    const CALLERS: usize = 40;
    let start = Barrier::new(CALLERS);
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                start.wait();
                assert_eq!(
                    faulty_with_default_limits(&[("misbehave", "loop")]),
                    Err(Error::TimedOut { limit: Limits::POLICY.time })
                );
            });
        }
    });
}

#[test]
fn calls_count_under_the_plugins_name_while_it_is_loaded() {
    let usage = || SANDBOX.usage().into_iter().find(|(name, _)| name == "counted").map(|(_, usage)| usage);
    let policy = Policy::load(&SANDBOX.named("counted"), &component("faulty"), LONG_TIME_LIMIT).unwrap();
    let before = usage().unwrap();
    for parameter in [("misbehave", "hog"), ("misbehave", "trap"), ("misbehave", "refuse"), ("state-bytes", "65537")] {
        let _ = policy.decide(&observation("autoscaling.ebb.dev", &[parameter]));
    }
    let after = usage().unwrap();
    assert_eq!((after.calls - before.calls, after.failures), (4, Failures { time: 0, memory: 1, output: 1, trap: 1 }));
    assert!(after.time > before.time && after.peak_memory_bytes > LONG_TIME_LIMIT.memory_bytes / 2, "{after:?}");
    drop(policy);
    assert_eq!(usage(), None);
}
