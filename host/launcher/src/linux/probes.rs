//! Runs the container's exec probes.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Read},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc::Sender,
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use ebb_launcher::Reply;
use rustix::process::{Pid, Signal, kill_process_group};

use super::events::Event;

const MAX_OUTPUT_BYTES: u64 = 500;

pub struct Probes {
    commands: BTreeMap<usize, Vec<String>>,
    events: Sender<Event>,
    /// By the id of the request that began each.
    running: HashMap<u64, Run>,
}

struct Run {
    index: usize,
    /// The ids of the requests that get its result.
    requests: Vec<u64>,
    pid: Pid,
    deadline: Instant,
    code: Option<u8>,
    output: Option<String>,
}

impl Probes {
    pub fn new(commands: BTreeMap<usize, Vec<String>>, events: Sender<Event>) -> Self {
        Self { commands, events, running: HashMap::new() }
    }

    pub fn start(&mut self, id: u64, index: usize, seconds: u32) -> anyhow::Result<()> {
        // Any pod can ask the helper for a probe, and must not be able to start processes without bound.
        if let Some(run) = self.running.values_mut().find(|run| run.index == index) {
            run.requests.push(id);
            return Ok(());
        }
        let (program, arguments) =
            self.commands.get(&index).and_then(|command| command.split_first()).context("there is no such probe")?;
        let ((mut reader, writer), events) = (io::pipe()?, self.events.clone());
        thread::Builder::new().spawn(move || {
            let mut start = Vec::new();
            let _ = (&mut reader).take(MAX_OUTPUT_BYTES).read_to_end(&mut start);
            let _ = io::copy(&mut reader, &mut io::sink());
            events.send(Event::ProbeOutput { id, text: String::from_utf8_lossy(&start).trim().into() })
        })?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        let pid = Pid::from_child(&command.spawn().with_context(|| format!("cannot start {program:?}"))?);
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        self.running.insert(id, Run { index, requests: vec![id], pid, deadline, code: None, output: None });
        Ok(())
    }

    pub fn reaped(&mut self, child: Pid, code: u8) {
        self.running.values_mut().filter(|run| run.pid == child).for_each(|run| run.code = Some(code));
    }

    pub fn set_output(&mut self, id: u64, text: String) {
        self.running.entry(id).and_modify(|run| run.output = Some(text));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.values().map(|run| run.deadline).min()
    }

    pub fn take_finished(&mut self) -> Vec<Reply> {
        let is_finished = |run: &Run| run.code.is_some_and(|code| code == 0 || run.output.is_some());
        let finished = self.running.extract_if(|_, run| is_finished(run) || run.deadline <= Instant::now());
        finished.flat_map(|(_, run)| run.finish()).collect()
    }

    pub fn cancel(&mut self) -> Vec<Reply> {
        self.running.drain().flat_map(|(_, run)| run.finish()).collect()
    }
}

impl Run {
    fn finish(self) -> impl Iterator<Item = Reply> {
        let error = match self.code {
            Some(0) => None,
            Some(code) => Some(format!("the command exited with {code}: {:?}", self.output.unwrap_or_default())),
            None => {
                // It may have ended just now.
                let _ = kill_process_group(self.pid, Signal::KILL);
                Some("the command did not end in time".into())
            }
        };
        self.requests.into_iter().map(move |id| Reply { id, error: error.clone() })
    }
}
