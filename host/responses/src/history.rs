//! A revision's responses in each of the last seconds.

use std::collections::VecDeque;

use crate::responses::Responses;

/// How far back a policy can look.
pub const MAX_SECONDS: u32 = 300;

/// The caller numbers the seconds, and never goes back.
#[derive(Default)]
pub struct History {
    /// Only the seconds that had a response, oldest first.
    seconds: VecDeque<(u64, Responses)>,
}

impl History {
    pub fn add(&mut self, second: u64, responses: Responses) {
        while self.seconds.pop_front_if(|(oldest, _)| *oldest + u64::from(MAX_SECONDS) < second).is_some() {}
        if self.seconds.is_empty() {
            self.seconds.shrink_to_fit();
        }
        match self.seconds.back_mut() {
            Some((latest, sum)) if *latest == second => sum.add(&responses),
            _ if responses.is_empty() => {}
            _ => self.seconds.push_back((second, responses)),
        }
    }

    /// The sum of so many `seconds`, up to and including the second `last`.
    pub fn sum(&self, last: u64, seconds: u32) -> Responses {
        let earlier = self.seconds.iter().rev().skip_while(|(second, _)| *second > last);
        let mut sum = Responses::default();
        for (_, responses) in earlier.take_while(|(second, _)| last - second < seconds.into()) {
            sum.add(responses);
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn sum_has_only_the_seconds_asked_for_and_old_ones_are_dropped() {
        let mut history = History::default();
        for (second, status) in [(1, None), (400, Some(200)), (409, Some(404)), (409, Some(999)), (410, Some(101))] {
            let mut responses = Responses::default();
            responses.record(Duration::ZERO, None, status);
            history.add(second, responses);
        }
        assert_eq!(history.sum(409, 9).statuses, [0, 0, 0, 0, 1, 1]);
        assert_eq!(history.sum(409, 10).statuses, [0, 0, 1, 0, 1, 1]);
        assert_eq!(history.sum(410, u32::MAX).statuses, [0, 1, 1, 0, 1, 1]);
    }
}
