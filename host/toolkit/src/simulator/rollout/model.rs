//! One simulated rollout, a second at a time.

use std::{collections::VecDeque, time::Duration};

use anyhow::bail;
use ebb_responses::Responses;
use ebb_rollout::{Reading, Rollout, Stage, Totals};
use ebb_sandbox::rollout::{Settings, Strategy};
use fastrand::Rng;

use super::{options::Options, pods::Deployment};

/// A response reaches the strategy this much later: a second each for the proxy's report, the controller's sum and the
/// next call. A decision then takes one more to reach the proxies.
const REPORT_DELAY_SECONDS: usize = 3;

/// As in the controller, a watch without requests has few calls.
const IDLE_CALL_SECONDS: u32 = 60;

/// A request's default timeout.
const MAX_WAIT_SECONDS: u64 = 300;

/// In each pair, the old revision comes first.
#[derive(Clone, Copy, Default)]
pub struct Second {
    pub percent: u8,
    pub failures: [u32; 2],
    pub ready: [u32; 2],
    pub queued: u32,
}

pub struct Run {
    pub rollout: Rollout,
    pub seconds: Vec<Second>,
    /// Each new message of the Service's status, with its second.
    pub messages: Vec<(u64, String)>,
    pub new_requests: u64,
    pub longest_wait: u64,
}

pub fn simulate(options: &Options, strategy: &Strategy, settings: &Settings, seed: u64) -> anyhow::Result<Run> {
    let name = options.strategy.file_stem().unwrap_or_default().to_string_lossy();
    let rollout = Rollout::begin(&name, "old", "new", 0);
    let mut run = Run { rollout, seconds: Vec::new(), messages: Vec::new(), new_requests: 0, longest_wait: 0 };
    let mut model = Model::new(options, seed);
    let (mut in_transit, mut unseen) = (VecDeque::new(), <[Totals; 2]>::default());
    for second in 0..options.duration.as_secs() {
        let responses = model.serve(second, &mut run);
        if !run.rollout.is_active() {
            break;
        }
        in_transit.extend(run.rollout.is_under_way().then_some(responses));
        if in_transit.len() > REPORT_DELAY_SECONDS {
            let arrived = in_transit.pop_front().into_iter().flatten();
            unseen.iter_mut().zip(arrived).for_each(|(sum, responses)| sum.add(&Totals::new(1, responses)));
        }
        if run.rollout.stage == Stage::Watching && unseen[1].requests == 0 && unseen[1].seconds < IDLE_CALL_SECONDS {
            continue;
        }
        let readings = [0, 1].map(|side| model.read(side, second, std::mem::take(&mut unseen[side])));
        let observation = run.rollout.observe(settings.clone(), readings, second * 1000);
        run.rollout.apply(&observation.new, ebb_rollout::decide(strategy, &observation));
        if let Some(cause) = &run.rollout.failure {
            bail!("the strategy fails in second {second} of the run with --seed {seed}: {cause}");
        }
        let mut moved = run.rollout.clone();
        moved.mark_served(second * 1000);
        let message = moved.describe();
        if run.messages.last().is_none_or(|(_, last)| *last != message) {
            run.messages.push((second, message));
        }
    }
    Ok(run)
}

struct Model<'a> {
    options: &'a Options,
    random: Rng,
    deployments: [Deployment; 2],
    /// For each revision: the second in which each waiting request came.
    queues: [VecDeque<u64>; 2],
    /// In seconds.
    next_arrival: f64,
}

impl<'a> Model<'a> {
    fn new(options: &'a Options, seed: u64) -> Self {
        let deployments = [Deployment::running(options.pods), Deployment::new(options.new_crashes)];
        let (random, queues) = (Rng::with_seed(seed), Default::default());
        let mut model = Self { options, random, deployments, queues, next_arrival: 0.0 };
        model.draw_arrival();
        model
    }

    fn draw_arrival(&mut self) {
        self.next_arrival += -libm::log(1.0 - self.random.f64()) / self.options.rate;
    }

    /// Adds the second to `run`, and returns its responses. The last decision takes effect at its end.
    fn serve(&mut self, second: u64, run: &mut Run) -> [Responses; 2] {
        let (options, percent) = (self.options, run.rollout.served);
        // The new revision starts no pod before the first call.
        for side in (0..2).filter(|_| second > 0) {
            let room = options
                .room
                .map_or(usize::MAX, |room| (room as usize).saturating_sub(self.deployments[1 - side].count()));
            let (limit, startup) = (run.rollout.limits[side], options.startup_time.as_secs());
            self.deployments[side].scale(options.pods, limit, room, second, startup);
        }
        while self.next_arrival < (second + 1) as f64 {
            self.queues[usize::from(self.random.u8(..100) < percent)].push_back(second);
            self.draw_arrival();
        }
        // Requests that wait for a revision which has lost its traffic move to the other.
        if let Some(side) = [100, 0].iter().position(|share| *share == percent) {
            let waiting = std::mem::take(&mut self.queues[side]);
            self.queues[1 - side].extend(waiting);
        }

        let (mut responses, ready) =
            (<[Responses; 2]>::default(), self.deployments.each_ref().map(|it| it.ready(second)));
        let errors = [options.old_errors, options.new_errors.unwrap_or(options.old_errors)];
        let times = [&options.old_time, options.new_time.as_ref().unwrap_or(&options.old_time)];
        for side in 0..2 {
            let ends = |came: &mut u64| ready[side] > 0 || second - *came >= MAX_WAIT_SECONDS;
            while let Some(came) = self.queues[side].pop_front_if(ends) {
                let time = (ready[side] > 0).then(|| Duration::from_micros(times[side].draw(&mut self.random)));
                let status = if time.is_none() || self.random.f64() < errors[side] { 500 } else { 200 };
                responses[side].record(Duration::ZERO, time, Some(status));
                responses[side].starved += u32::from(time.is_none());
                run.longest_wait = run.longest_wait.max(second - came);
                run.new_requests += side as u64;
            }
        }
        let (failures, queued) =
            (responses.each_ref().map(|it| it.statuses[5]), self.queues.iter().map(|it| it.len() as u32).sum());
        run.seconds.push(Second { percent, failures, ready, queued });
        run.rollout.mark_served(second * 1000);
        responses
    }

    fn read(&self, side: usize, second: u64, recent: Totals) -> Reading {
        let (phase, message, pods) = self.deployments[side].describe(second);
        Reading { phase, message: message.into(), pods, in_flight: 0, queued: self.queues[side].len() as u32, recent }
    }
}
