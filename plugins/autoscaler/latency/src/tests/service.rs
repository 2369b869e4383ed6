//! A small Service under the policy's control, with apps that the simulator does not have.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use ebb_sdk::{
    autoscaler::{self, Decision, Observation, Policy, Responses, Sample, Scale, Settings},
    testing,
};

use crate::Latency;

const STEPS_A_SECOND: u32 = 20;
const STEP: f32 = 1.0 / STEPS_A_SECOND as f32;
const STARTUP_SECONDS: usize = 3;

/// Times are in seconds.
#[derive(Clone, Copy)]
pub enum App {
    Takes(f32),
    /// A request needs this much of its pod's one processor.
    Computes(f32),
    /// A request takes 0.2 seconds, unless a database that answers so many a second is the limit.
    Queries(f32),
    Fails,
    /// A request takes 0.2 seconds, and a pod that has this many refuses more.
    Sheds(usize),
}

/// The seconds in the queue and in the app, and whether it failed.
type Response = (f32, f32, bool);

struct Request {
    wait: f32,
    time: f32,
    /// From 0 to 1.
    done: f32,
}

pub struct Service {
    policy: Latency,
    pub observation: Observation,
    pub app: App,
    /// The most pods that become ready.
    pub quota: u32,
    /// One for each second.
    pub decisions: Vec<Decision>,
    /// The ready pods come first, and then those that only finish their requests.
    pods: Vec<Vec<Request>>,
    queue: VecDeque<f32>,
    arrivals_due: f32,
    responses: Rc<RefCell<Vec<Vec<Response>>>>,
}

impl Service {
    pub fn new(parameters: &[(&str, &str)], container_concurrency: u32, app: App) -> Self {
        let settings = Settings { container_concurrency, ..Settings::with(parameters) };
        let policy: Latency = autoscaler::configure(&settings).unwrap();
        let history = vec![Sample { concurrency: 0.0, requests: 0.0 }; policy.needs().history_seconds as usize];
        let observation = Observation { now_ms: 1_700_000_000_000, settings, history, ..Observation::default() };
        let (decisions, pods, queue, responses) = Default::default();
        Self { policy, observation, app, quota: u32::MAX, decisions, pods, queue, arrivals_due: 0.0, responses }
    }

    /// Sends evenly spaced requests, and returns the count of each second.
    pub fn run(&mut self, seconds: usize, rate: f32) -> Vec<u32> {
        let second = |_| {
            self.play_second(rate);
            self.decide()
        };
        (0..seconds).map(second).collect()
    }

    pub fn reason(&self) -> &str {
        &self.decisions.last().unwrap().reason
    }

    /// The share of the last seconds' responses that failed or took longer than the target.
    pub fn bad_share(&self, seconds: usize) -> f32 {
        let all = Vec::from_iter(self.responses.borrow().iter().rev().take(seconds).flatten().copied());
        let is_bad = |(wait, time, failed): &&Response| *failed || f64::from(wait + time) > self.policy.0.target;
        all.iter().filter(is_bad).count() as f32 / all.len() as f32
    }

    /// The SDK has one source of responses for each thread, which every `Service` of a test shares.
    fn publish_responses(&self) {
        let shared = self.responses.clone();
        testing::set_responses(move |seconds| {
            assert!((1..=300).contains(&seconds), "{seconds}");
            let all = Vec::from_iter(shared.borrow().iter().rev().take(seconds as usize).flatten().copied());
            let mut sum = Responses::of(seconds, &Vec::from_iter(all.iter().map(|it| (it.0 * 1e3, it.1 * 1e3))));
            sum.statuses.server_error = all.iter().filter(|(.., failed)| *failed).count() as u32;
            sum.statuses.success -= sum.statuses.server_error;
            sum
        });
    }

    fn decide(&mut self) -> u32 {
        self.publish_responses();
        let decision = self.policy.decide(&self.observation).unwrap();
        self.observation.state.clone_from(&decision.state);
        self.decisions.push(decision);
        let counts = Vec::from_iter(self.decisions.iter().rev().take(STARTUP_SECONDS + 1).map(|decision| {
            let Scale::Pods(count) = decision.scale else { panic!("no count") };
            count.min(self.observation.bounds.max.unwrap_or(u32::MAX))
        }));
        let pods = &mut self.observation.pods;
        let started = if counts.len() > STARTUP_SECONDS { *counts.iter().min().unwrap() } else { 0 };
        (pods.desired, pods.ready) = (counts[0], pods.ready.max(started).min(counts[0]).min(self.quota));
        pods.starting = pods.desired - pods.ready;
        pods.startup_ms = pods.startup_ms.or((pods.ready > 0).then_some(STARTUP_SECONDS as u32 * 1000));
        self.pods.resize_with(self.pods.len().max(pods.ready as usize), Vec::new);
        pods.desired
    }

    fn play_second(&mut self, rate: f32) {
        let (mut sample, mut ended) = (Sample { concurrency: 0.0, requests: 0.0 }, Vec::new());
        for _ in 0..STEPS_A_SECOND {
            self.arrivals_due += rate * STEP;
            let arrivals = self.arrivals_due.floor();
            self.arrivals_due -= arrivals;
            self.queue.extend(vec![0.0; arrivals as usize]);
            self.assign(&mut ended);
            sample.requests += arrivals;
            sample.concurrency += (self.in_flight() + self.queue.len()) as f32 * STEP;
            self.work(&mut ended);
        }
        self.responses.borrow_mut().push(ended);
        (self.observation.in_flight, self.observation.queued) = (self.in_flight() as u32, self.queue.len() as u32);
        self.observation.now_ms += 1000;
        if self.observation.history.len() >= self.policy.needs().history_seconds as usize {
            self.observation.history.remove(0);
        }
        self.observation.history.push(sample);
    }

    fn assign(&mut self, ended: &mut Vec<Response>) {
        let slots = self.observation.settings.container_concurrency as usize;
        let ready = &mut self.pods[..self.observation.pods.ready as usize];
        while let Some(pod) = ready.iter_mut().min_by_key(|pod| pod.len()).filter(|pod| slots == 0 || pod.len() < slots)
            && let Some(wait) = self.queue.pop_front()
        {
            match self.app {
                App::Fails => ended.push((wait, 0.001, true)),
                App::Sheds(limit) if pod.len() >= limit => ended.push((wait, 0.001, true)),
                _ => pod.push(Request { wait, time: 0.0, done: 0.0 }),
            }
        }
    }

    fn work(&mut self, ended: &mut Vec<Response>) {
        let in_flight = self.in_flight() as f32;
        self.queue.iter_mut().for_each(|wait| *wait += STEP);
        for pod in &mut self.pods {
            let time = match self.app {
                App::Takes(time) => time,
                App::Computes(time) => time * pod.len() as f32,
                App::Queries(rate) => (in_flight / rate).max(0.2),
                App::Fails | App::Sheds(_) => 0.2,
            };
            for request in pod.iter_mut() {
                (request.time, request.done) = (request.time + STEP, request.done + STEP / time);
            }
            ended.extend(pod.extract_if(.., |request| request.done > 0.999).map(|it| (it.wait, it.time, false)));
        }
    }

    fn in_flight(&self) -> usize {
        self.pods.iter().map(Vec::len).sum()
    }
}
