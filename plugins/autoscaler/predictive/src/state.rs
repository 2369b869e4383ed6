//! What one decision leaves for the next, and its encoding: under 5 KiB, and then the state of `kpa`.
//!
//! The encoding is a row of sections, each of which begins with a tag. A section that is absent has its defaults.

use crate::{
    activity::Activity,
    forecast::Forecast,
    gaps::{Cell, Gaps},
    ledger::Ledger,
    minutes::Minutes,
};

const GAPS_TAG: [u8; 4] = *b"prd1";
const MINUTES_TAG: [u8; 4] = *b"min1";
const LEDGER_TAG: [u8; 4] = *b"led1";

#[derive(Default)]
pub struct State {
    pub activity: Activity,
    pub forecast: Forecast,
    /// Absent while the policy has no choice, or no limit on its cost.
    pub ledger: Option<Ledger>,
}

impl State {
    pub fn encode(&self, kpa: &[u8]) -> Vec<u8> {
        let Forecast { gaps, minutes, costs } = &self.forecast;
        let mut bytes = Vec::with_capacity(128 + gaps.cells.len() * 4 + minutes.counts.len() + kpa.len());

        let times = [self.activity.burst_second, self.activity.busy_second.unwrap_or(u64::MAX), gaps.halved_second];
        bytes.extend(GAPS_TAG);
        bytes.extend(times.map(u64::to_le_bytes).as_flattened());
        bytes.extend((gaps.cells.len() as u16).to_le_bytes());
        for &Cell { age, bin, weight } in &gaps.cells {
            let [low, high] = weight.to_le_bytes();
            bytes.extend([age, bin, low, high]);
        }

        bytes.extend(MINUTES_TAG);
        bytes.extend(costs.map(f32::to_le_bytes).as_flattened());
        bytes.extend(minutes.last.to_le_bytes());
        bytes.push(minutes.period);
        bytes.extend((minutes.counts.len() as u16).to_le_bytes());
        bytes.extend(&minutes.counts);

        if let Some(ledger) = &self.ledger {
            let times = [ledger.settled_ms, ledger.kpa_until_ms, ledger.added_start_ms];
            bytes.extend(LEDGER_TAG);
            bytes.extend(ledger.balance_ms.to_le_bytes());
            bytes.extend(times.map(u64::to_le_bytes).as_flattened());
            bytes.extend([ledger.pods, ledger.peak_pods].map(u32::to_le_bytes).as_flattened());
        }
        bytes.extend(kpa);
        bytes
    }

    /// Also returns the bytes that are in no section. They go to `kpa`, since it may have written them.
    pub fn decode(bytes: &[u8]) -> (Self, &[u8]) {
        let mut input = Input(bytes);
        let (activity, gaps) = input.section(GAPS_TAG, Input::gaps).unwrap_or_default();
        let (costs, minutes) = input.section(MINUTES_TAG, Input::minutes).unwrap_or_default();
        let ledger = input.section(LEDGER_TAG, Input::ledger);
        (Self { activity, forecast: Forecast { gaps, minutes, costs }, ledger }, input.0)
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    /// Takes nothing unless the whole section is there.
    fn section<T>(&mut self, tag: [u8; 4], read: fn(&mut Self) -> Option<T>) -> Option<T> {
        let mut rest = Self(self.0.strip_prefix(&tag)?);
        let section = read(&mut rest)?;
        *self = rest;
        Some(section)
    }

    fn gaps(&mut self) -> Option<(Activity, Gaps)> {
        let (burst_second, busy_second, halved_second) = (self.time()?, self.time()?, self.time()?);
        let cell = |&[age, bin, low, high]: &[u8; 4]| Cell { age, bin, weight: u16::from_le_bytes([low, high]) };
        let cells = self.list()?.iter().map(cell).collect();
        let busy_second = Some(busy_second).filter(|second| *second != u64::MAX);
        Some((Activity { burst_second, busy_second }, Gaps { cells, halved_second }))
    }

    fn minutes(&mut self) -> Option<([f32; 3], Minutes)> {
        let costs = [self.take()?, self.take()?, self.take()?].map(f32::from_le_bytes);
        let (last, [period], counts) = (self.time()?, self.take()?, self.list::<1>()?);
        costs
            .iter()
            .all(|cost| cost.is_finite())
            .then(|| (costs, Minutes { last, period, counts: counts.as_flattened().into() }))
    }

    fn ledger(&mut self) -> Option<Ledger> {
        Some(Ledger {
            balance_ms: i64::from_le_bytes(self.take()?),
            settled_ms: self.time()?,
            kpa_until_ms: self.time()?,
            added_start_ms: self.time()?,
            pods: u32::from_le_bytes(self.take()?),
            peak_pods: u32::from_le_bytes(self.take()?),
        })
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    fn time(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn list<const N: usize>(&mut self) -> Option<&'a [[u8; N]]> {
        let length = usize::from(u16::from_le_bytes(self.take()?));
        let (items, rest) = self.0.split_at_checked(length * N)?;
        self.0 = rest;
        Some(items.as_chunks().0)
    }
}
