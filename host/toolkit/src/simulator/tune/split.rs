//! Divides the trace into the first part, which the search sees, and the last, on which the winner is checked.

use anyhow::ensure;

use crate::simulator::{
    stats::Stats,
    trace::{Batch, Revision, Trace},
};

/// The searched part is a trace of its own. The unseen part is counted in a replay of the whole trace, so that the
/// policy meets it with its pods running and with what it has learnt.
pub struct Split {
    pub searched: Trace,
    /// The first slice of the unseen part, in the statistics of the whole trace.
    pub slice: usize,
    /// The searched part's shares of the whole trace.
    pub time_share: f64,
    pub request_share: f64,
}

impl Split {
    /// `length` is that of a whole replay. The unseen part is the last `unseen` of the time, unless that leaves one of
    /// the parts with under half of its share of the requests.
    pub fn new(trace: &Trace, length: u64, unseen: f64) -> anyhow::Result<Self> {
        let slice_length = Stats::new(length).slice_length;
        let mut counts = vec![0; (trace.length / slice_length) as usize + 1];
        for batch in trace.revisions.iter().flat_map(|revision| &revision.batches) {
            let slice = ((end(batch) - 1) / slice_length) as usize;
            let last = counts.len() - 1;
            counts[slice.min(last)] += u64::from(batch.requests);
        }
        let total: u64 = counts.iter().sum();
        let before = |slice: usize| counts[..slice].iter().sum::<u64>();
        let is_fair = |slice: &usize| {
            let share = before(*slice) as f64 / total as f64;
            share >= (1.0 - unseen) / 2.0 && 1.0 - share >= unseen / 2.0
        };
        let wanted = (trace.length as f64 * (1.0 - unseen) / slice_length as f64).round() as usize;
        let possible = (1..counts.len()).filter(|slice| (1..total).contains(&before(*slice)));
        let slice = possible.min_by_key(|slice| (!is_fair(slice), slice.abs_diff(wanted))).unwrap_or(0);
        ensure!(
            slice > 0,
            "the traffic cannot be divided into a part to search and a part to check, since all its requests come at \
             one time; give a longer trace"
        );

        let time = slice as u64 * slice_length;
        let batches = || trace.revisions.iter().flat_map(|revision| &revision.batches);
        // A row of counts that reaches past that time is left out, which must not look like a silence.
        let cut = batches().filter(|batch| end(batch) > time).map(|batch| batch.time).fold(time, u64::min);
        let cut = batches().map(end).filter(|end| *end <= time).fold(cut, u64::max);
        let first_part = |revision: &Revision| Revision {
            name: revision.name.clone(),
            batches: revision.batches.iter().filter(|batch| end(batch) <= time).copied().collect(),
        };
        Ok(Self {
            searched: Trace {
                start: trace.start,
                length: cut,
                revisions: trace.revisions.iter().map(first_part).collect(),
            },
            slice,
            time_share: time as f64 / trace.length as f64,
            request_share: before(slice) as f64 / total as f64,
        })
    }
}

/// All its requests arrive before this time.
fn end(batch: &Batch) -> u64 {
    batch.time + batch.spread.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulator::units::MINUTE;

    /// The minutes and the requests of the searched part.
    fn searched(counts: &[u32]) -> anyhow::Result<(u64, u64)> {
        let length = counts.len() as u64 * MINUTE;
        let trace = Trace::new(None, length, vec![Revision::by_minute("a".into(), counts.iter().copied())]);
        let searched = Split::new(&trace, length, 0.3)?.searched;
        Ok((searched.length / MINUTE, searched.revisions[0].count()))
    }

    #[test]
    fn each_part_has_its_share_of_the_time_unless_it_would_lack_requests() {
        assert_eq!(searched(&[10; 10]).unwrap(), (7, 70));
        assert_eq!(searched(&[10; 5]).unwrap(), (3, 30));
        assert_eq!(searched(&[10, 10, 10, 10, 10, 0, 0, 0, 0, 1]).unwrap(), (4, 40));
        assert_eq!(searched(&[1, 0, 0, 0, 0, 0, 0, 0, 10, 10]).unwrap(), (9, 11));
        assert!(searched(&[0, 9, 0]).unwrap_err().to_string().contains("cannot be divided"));
    }
}
