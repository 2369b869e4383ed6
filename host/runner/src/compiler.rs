//! Compiles each component in a process of its own.
//!
//! So a compile can be stopped, its memory can be bounded and all goes back, and a crash of the compiler harms no request.

mod child;
mod queue;

use std::{
    env, fs, io,
    os::{
        fd::OwnedFd,
        unix::{
            net,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

pub use child::run_compiler;
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    task::spawn_blocking,
};

use self::queue::Queue;
use crate::{
    budget::{Allocation, Budget},
    load_error::LoadError,
};

#[cfg(not(test))]
const ARGUMENTS: &[&str] = &["compile"];
#[cfg(test)]
const ARGUMENTS: &[&str] = &["--ignored", "--exact", "compiler::child::as_a_test"];

/// More threads gain little, since the largest functions take most of the time.
const MAX_THREADS: usize = 8;
/// A thread may take this much for a large function.
const BYTES_PER_THREAD: u64 = 256 << 20;

/// A compiler grows by a few megabytes in this time.
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(5);

pub struct Compiler {
    pub queue: Queue,
    threads: usize,
    budget: Arc<Budget>,
}

impl Compiler {
    /// `memory_bytes` only sets the number of threads. What the compiles really use comes out of `budget`.
    pub fn new(cores: usize, memory_bytes: u64, budget: Arc<Budget>) -> Self {
        let threads = cores.min((memory_bytes / BYTES_PER_THREAD) as usize).clamp(1, MAX_THREADS);
        Self { queue: Queue::new(threads.clamp(2, 4)), threads, budget }
    }

    /// Returns the code, and the memory that it takes. Dropping the future ends the process.
    pub async fn compile(&self, wasm: Vec<u8>) -> Result<(Vec<u8>, Allocation), LoadError> {
        let cannot_start = |error| LoadError::Unavailable(format!("cannot start the compiler: {error}"));
        let started = spawn_blocking(Process::start).await.map_err(io::Error::other).flatten();
        let (process, socket) = started.map_err(cannot_start)?;
        let mut socket = UnixStream::from_std(socket).map_err(cannot_start)?;
        let share = self.budget.share();
        let (mut of_process, mut of_answer) = (share.allocation(), share.allocation());
        let answer = tokio::select! {
            answer = self.exchange(&mut socket, wasm, &mut of_answer) => answer,
            bytes = process.until_too_large(&mut of_process) => return Err(self.out_of_memory(bytes)),
        };
        match answer {
            Ok(Answer::Compiled(code)) => Ok((code, of_answer)),
            Ok(Answer::Invalid(why)) => Err(LoadError::Invalid(format!("the component is invalid: {why}"))),
            Ok(Answer::TooLarge(bytes)) => Err(self.out_of_memory(of_process.bytes() + bytes)),
            Err(_) => Err(spawn_blocking(|| process.failure()).await?),
        }
    }

    async fn exchange(&self, socket: &mut UnixStream, wasm: Vec<u8>, memory: &mut Allocation) -> io::Result<Answer> {
        socket.write_u64(self.threads as u64).await?;
        socket.write_u64(wasm.len() as u64).await?;
        socket.write_all(&wasm).await?;
        drop(wasm);
        let (kind, bytes) = (socket.read_u8().await?, socket.read_u64().await?);
        if !memory.grow(bytes) {
            return Ok(Answer::TooLarge(bytes));
        }
        let mut answer = vec![0; bytes as usize];
        socket.read_exact(&mut answer).await?;
        Ok(match kind {
            child::COMPILED => Answer::Compiled(answer),
            _ => Answer::Invalid(String::from_utf8_lossy(&answer).into()),
        })
    }

    fn out_of_memory(&self, needed: u64) -> LoadError {
        let most = self.budget.max_share();
        // Small compiles and requests come and go, so an attempt that came this close would never do better.
        if needed > most / 10 * 9 {
            LoadError::Invalid(format!(
                "compiling the component takes more than the {} MiB that its runner can spare; give the runner more \
                 memory, or set ebb.dev/isolation to pod",
                most >> 20
            ))
        } else {
            LoadError::Unavailable(format!("the runner has no {} MiB free to compile the component", needed >> 20))
        }
    }
}

enum Answer {
    Compiled(Vec<u8>),
    Invalid(String),
    TooLarge(u64),
}

/// Killed when dropped.
struct Process(Option<Child>);

impl Process {
    fn start() -> io::Result<(Self, net::UnixStream)> {
        // The link still leads to this program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
        let (ours, theirs) = net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new(program);
        command.arg0("ebb").args(ARGUMENTS).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        // In a group of its own, it does not get the Ctrl-C that lets its parent finish requests.
        Ok((Self(Some(command.process_group(0).spawn()?)), ours))
    }

    /// Returns the process's size once `memory` cannot grow to it.
    async fn until_too_large(&self, memory: &mut Allocation) -> u64 {
        loop {
            tokio::time::sleep(MEMORY_CHECK_INTERVAL).await;
            if let Some(bytes) = self.private_bytes().filter(|bytes| !memory.grow_to(*bytes)) {
                return bytes;
            }
        }
    }

    /// `None` except on Linux.
    fn private_bytes(&self) -> Option<u64> {
        let pages = fs::read_to_string(format!("/proc/{}/statm", self.0.as_ref()?.id())).ok()?;
        let mut pages = pages.split(' ').skip(1).map(str::parse::<u64>);
        let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
        Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
    }

    /// Why the process has closed its socket without an answer. What it printed is in the log.
    fn failure(mut self) -> LoadError {
        let Some(Ok(status)) = self.0.take().map(|mut child| child.wait()) else {
            return LoadError::Unavailable("the compiler has ended without an answer".into());
        };
        const PANIC: i32 = 101;
        match status.signal().and_then(Signal::from_named_raw) {
            Some(Signal::XCPU) => {
                LoadError::Invalid(format!("compiling takes over {} seconds of processor time", child::MAX_SECONDS))
            }
            Some(Signal::KILL) => LoadError::Unavailable("the compiler was killed, perhaps for lack of memory".into()),
            None if status.code() == Some(PANIC) => LoadError::Invalid("the compiler crashes on this component".into()),
            _ => LoadError::Unavailable(format!("the compiler has failed with {status}")),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            // Freeing its memory takes the kernel a while.
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}
