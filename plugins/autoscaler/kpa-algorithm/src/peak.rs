//! The highest count over a sliding span of time.

/// Bounds the state, at twelve bytes an entry.
const MAX_ENTRIES: usize = 512;

/// Each count that may yet be the highest, with the last time it was seen. Times rise and counts fall along the list.
#[derive(Debug, Default, PartialEq)]
pub struct Peak(pub Vec<(u64, u32)>);

impl Peak {
    /// Records a count, and returns the highest of it and those seen less than `span_ms` ago.
    pub fn observe(&mut self, now_ms: u64, count: u32, span_ms: u64) -> u32 {
        self.0.retain(|&(seen_ms, earlier)| earlier > count && now_ms.saturating_sub(seen_ms) < span_ms);
        let highest = self.0.first().map_or(count, |&(_, earlier)| earlier);
        if count > 0 && span_ms > 0 {
            match self.0.get_mut(MAX_ENTRIES - 1) {
                // With no room left, a higher count stands in for this one: that errs towards keeping pods.
                Some((seen_ms, _)) => *seen_ms = now_ms,
                None => self.0.push((now_ms, count)),
            }
        }
        highest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_each_count_after_the_span() {
        let mut peak = Peak::default();
        for (now_ms, count, highest) in [(0, 5, 5), (4, 2, 5), (6, 3, 5), (9, 0, 5), (10, 0, 3), (16, 0, 0), (17, 1, 1)]
        {
            assert_eq!(peak.observe(now_ms, count, 10), highest, "at {now_ms}");
        }
    }

    #[test]
    fn stays_small_and_never_too_low() {
        let mut peak = Peak::default();
        for step in 0..5_000_u32 {
            assert!(peak.observe(step.into(), 5_000 - step, 2_000) >= 5_000 - step.saturating_sub(1_999));
            assert!(peak.0.len() <= MAX_ENTRIES);
        }
    }
}
