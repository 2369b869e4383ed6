//! What the gaps between the rows' times say about the time that each row covers.

use anyhow::{Context, bail, ensure};

use crate::simulator::units::{MINUTE, SECOND, format_duration};

/// Fewer gaps than this are equal by chance too often.
const ENOUGH_GAPS: usize = 3;

pub struct Spacing {
    /// Between the distinct times of each revision, sorted.
    gaps: Vec<u64>,
    /// The fewest and the most rows that a revision has at one time.
    repeats: (usize, usize),
    /// The coarsest of a minute, a second and a microsecond that every time is a multiple of.
    unit: u64,
}

impl Spacing {
    /// Takes the sorted times of each revision.
    pub fn of(revisions: impl Iterator<Item = impl Iterator<Item = u64>>) -> Self {
        let mut this = Self { gaps: Vec::new(), repeats: (usize::MAX, 0), unit: MINUTE };
        for times in revisions {
            let mut last = None;
            for same in Vec::from_iter(times).chunk_by(u64::eq) {
                this.gaps.extend(last.replace(same[0]).map(|last| same[0] - last));
                this.repeats = (this.repeats.0.min(same.len()), this.repeats.1.max(same.len()));
                let unit = [MINUTE, SECOND].into_iter().find(|unit| same[0].is_multiple_of(*unit));
                this.unit = this.unit.min(unit.unwrap_or(1));
            }
        }
        this.gaps.sort_unstable();
        this
    }

    /// The gap that most gaps are close to. A scrape is often a little early or late.
    fn usual_gap(&self) -> Option<u64> {
        let median = *self.gaps.get(self.gaps.len().saturating_sub(1) / 2)?;
        let whole = (median + SECOND / 2) / SECOND * SECOND;
        let usual = if is_close(median, whole) { whole } else { median };
        (self.gaps.iter().filter(|gap| is_close(**gap, usual)).count() * 2 > self.gaps.len()).then_some(usual)
    }

    /// The least gap, if every other is a multiple of it, as when the rows without traffic are left out.
    fn common_gap(&self) -> Option<u64> {
        self.gaps.first().copied().filter(|least| self.gaps.iter().all(|gap| gap.is_multiple_of(*least)))
    }

    /// Whether most rows follow one another faster than a monitoring system takes samples.
    pub fn is_dense(&self) -> bool {
        self.gaps.get(self.gaps.len() / 2).is_none_or(|median| *median <= SECOND)
    }

    /// Whether the times are those of a monitoring system's samples, and not of requests.
    ///
    /// A busy log in whole seconds is as regular as samples are, but its seconds differ in their numbers of rows.
    pub fn looks_sampled(&self) -> bool {
        match self.usual_gap().or(self.common_gap().filter(|gap| *gap > SECOND)) {
            Some(_) if self.unit < SECOND && self.gaps.len() < ENOUGH_GAPS => false,
            Some(gap) => gap > SECOND || (gap == SECOND && self.repeats.0 == self.repeats.1),
            None => false,
        }
    }

    /// The time that a count or a rate covers.
    pub fn step(&self) -> anyhow::Result<u64> {
        const ADVICE: &str = "give --interval, the time that each row covers";
        let least = *self.gaps.first().with_context(|| format!("no revision has rows at two times; {ADVICE}"))?;
        let step = match self.usual_gap() {
            Some(usual) => Some(usual).filter(|usual| least >= *usual || is_close(least, *usual)),
            None => self.common_gap().filter(|gap| *gap >= SECOND),
        };
        let most = self.gaps.last().copied().unwrap_or(least);
        step.with_context(|| {
            format!(
                "the rows are unevenly spaced, {} to {} apart; {ADVICE}",
                format_duration(least),
                format_duration(most)
            )
        })
    }

    /// A recording counts by the second and leaves out the silent ones, but other files may have its header.
    pub fn step_of_recording(&self) -> anyhow::Result<u64> {
        match self.usual_gap().filter(|_| self.gaps.len() >= ENOUGH_GAPS && self.gaps[0] > SECOND).map(format_duration)
        {
            Some(gap) => bail!(
                "the rows are {gap} apart; give --interval 1s if `ebb plugin record` wrote them, or --interval {}",
                gap.replace(' ', "")
            ),
            None => Ok(SECOND),
        }
    }

    /// What the times of single requests were rounded to. Replayed as they are, they would come in bursts.
    pub fn precision(&self) -> anyhow::Result<u64> {
        if self.unit < SECOND || self.repeats.1 < 2 || self.gaps.is_empty() {
            return Ok(0);
        }
        let step = self.common_gap().filter(|gap| *gap > SECOND && self.gaps.len() >= ENOUGH_GAPS);
        let step = step.or((self.unit == MINUTE).then_some(MINUTE)).unwrap_or(SECOND);
        ensure!(
            step == SECOND,
            "requests share times that are multiples of {0} apart; give --interval {0} if the times are rounded to \
             that, or --interval 1s if the requests came in bursts",
            format_duration(step).replace(' ', "")
        );
        Ok(SECOND)
    }
}

fn is_close(gap: u64, to: u64) -> bool {
    gap.abs_diff(to) * 7 <= to
}
