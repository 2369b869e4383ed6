//! `ebb compile`: the process that compiles one component.
//!
//! Its standard input is a socket. It reads a number of threads and a length, each as eight bytes, and the component.
//! It answers with [`COMPILED`] or [`INVALID`], a length, and the code or the reason.

use std::{
    fs,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    process, thread,
};

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, setrlimit};
use wasmtime::Engine;

use crate::engine;

pub const COMPILED: u8 = 0;
pub const INVALID: u8 = 1;

/// Enough for the largest component. The kernel ends the process after this much processor time.
pub const MAX_SECONDS: u64 = 1200;

/// Beside a busy component's thread, a compiler's thread gets about a quarter of a core.
const NICENESS: i32 = 10;

pub fn run_compiler() -> anyhow::Result<()> {
    limit_this_process();
    let mut parent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let threads = read_number(&mut parent)?;
    let mut wasm = vec![0; read_number(&mut parent)?];
    parent.read_exact(&mut wasm)?;
    let mut watched = parent.try_clone()?;
    thread::spawn(move || {
        // The parent sends nothing more, so this returns when it has gone.
        let _ = watched.read(&mut [0]);
        process::exit(1);
    });

    let engine = Engine::new(engine::config().parallel_compilation(true)).map_err(|error| anyhow!("{error:#}"))?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let (kind, answer) = match pool.install(move || engine.precompile_component(&wasm)) {
        Ok(code) => (COMPILED, code),
        Err(error) => (INVALID, Vec::from_iter(format!("{error:#}").split_whitespace()).join(" ").into_bytes()),
    };
    // The parent needs room for its copy.
    ebb_heap::trim();
    [&[kind][..], &(answer.len() as u64).to_be_bytes(), &answer].iter().try_for_each(|part| parent.write_all(part))?;
    Ok(())
}

/// Where one of these is refused, compiling still works.
fn limit_this_process() {
    let _ = rustix::process::nice(NICENESS);
    let _ = setrlimit(Resource::Cpu, Rlimit { current: Some(MAX_SECONDS), maximum: Some(MAX_SECONDS + 5) });
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // Should memory run out, the kernel ends this process before its parent.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
}

fn read_number(parent: &mut UnixStream) -> anyhow::Result<usize> {
    let mut bytes = [0; 8];
    parent.read_exact(&mut bytes)?;
    Ok(u64::from_be_bytes(bytes).try_into()?)
}

/// The program of unit tests has no command `compile`, so they start it with this test's name.
#[test]
#[ignore = "the other tests run it, as their compiler"]
fn as_a_test() {
    run_compiler().unwrap();
}
