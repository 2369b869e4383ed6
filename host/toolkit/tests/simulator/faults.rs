//! What the author of a policy is told.

use std::fs::File;

use crate::harness::{requests_at, simulate};

#[test]
fn each_mistake_has_its_message() {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").replace(' ', "~");
    for (arguments, expected) in [
        ("kap", "kap is no bundled policy, and cannot be read as a file"),
        (&manifest, "the plugin is not a WebAssembly component"),
        ("kpa kpa", "two policies are called kpa"),
        ("kpa --set other:window=6s", "a setting is for other, but the policies are kpa"),
        ("kpa --set windw=6s", "\n  windw: is not a parameter of this policy"),
        ("kpa --set window=1s", "\n  window: must be a duration from 6s to 1h"),
        ("kpa --config max-scale-up-rate=1", "\n  max-scale-up-rate: must be a number above 1"),
        ("kpa --set min-scale=3 --set max-scale=2", "at least min-scale"),
        ("kpa --startup-time 5", "it must be a duration"),
        ("kpa --request-time 5", "or percentiles, such as p50=200ms,p95=1s"),
        ("kpa --request-time p50=1s", "it needs two percentiles or more"),
        ("kpa --request-time p50=1s,p50=2s", "p50 is given twice"),
        ("kpa --request-time p50=2s,p95=1s", "p95=1s cannot be shorter than p50=2s"),
        ("kpa --request-time p50=0s,p95=1s", "p50 must be a duration above zero"),
        ("kpa --latency-target p999=1s", "p999 must be a percentile from p1 to p99.99"),
        ("kpa --latency-target 500ms", "must be a percentile and a duration, such as p95=500ms"),
        ("kpa --cpu-share 0.4", "it must be from 0% to 100%"),
        ("kpa --cpu-share 40% --pod-cpu 0", "it must be from 1m to 1024 cores"),
        ("kpa --pod-cpu 2", "--cpu-share"),
        ("kpa --pod-memory 256m", "it must be an amount of memory"),
        ("kpa hpa", "hpa hands revisions to a HorizontalPodAutoscaler, which cannot be simulated"),
        ("metric --set query=up", "give them with --metric"),
        (
            "FAULTY --set misbehave=refuse",
            "ebb_faulty failed on revision 1 at 2024-01-01T00:00:00Z: it gave no decision",
        ),
        ("FAULTY --set misbehave=loop", "the plugin timed out"),
        ("FAULTY --set misbehave=nonsense", "it asked for 4294967295 pods"),
    ] {
        let message = simulate(arguments, Some(&requests_at(&[0.0]))).unwrap_err();
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}

#[test]
fn a_panic_comes_with_what_was_printed() {
    let message = simulate("FAULTY --set misbehave=trap", None).unwrap_err();
    let (cause, printed) = message.split_once("\nIt printed:\n").unwrap();
    assert!(cause.contains("the plugin trapped: trap by request") && printed.contains("panicked at"), "{message}");
}

#[test]
fn prints_are_shown_up_to_a_limit() {
    let run = simulate("FAULTY --set misbehave=remember --tail 30m", Some(&requests_at(&[0.0]))).unwrap();
    assert!(
        run.stderr.contains("[ebb_faulty revision 1 2024-01-01T00:00:00.000Z] remembering\n"),
        "{:.500}",
        run.stderr
    );
    assert!(run.stderr.contains("printed more than the 32 KiB shown") && run.stderr.len() < 33 << 10);
    assert!(run.results.starts_with("POLICY"));
}

#[test]
fn a_huge_trace_is_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("huge.csv");
    File::create(&path).unwrap().set_len(1 << 30).unwrap();
    let message = simulate(&format!("kpa --trace {}", path.display().to_string().replace(' ', "~")), None).unwrap_err();
    assert!(message.ends_with("huge.csv is over the limit of 128 MiB for a trace"), "{message}");
}
