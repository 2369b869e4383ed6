//! A histogram of the times for which a revision was idle, in which old gaps fade.
//!
//! Bins widen with the square root of the gap: 8 seconds at one minute, 30 at a quarter of an hour, 60 at one hour.

/// Shorter gaps are the pauses within a burst, through which the pod always stays.
pub const MIN_GAP_SECONDS: u64 = 5;

/// The last takes every gap of four hours or more.
pub const BINS: usize = 241;

/// The weight of a new gap. It leaves room for a few halvings.
const GAP: u16 = 16;

const HALF_LIFE_SECONDS: u64 = 6 * 3600;

/// A revision that has fewer gaps than this forgets none.
const FEW_GAPS: u32 = 16;

pub struct Gaps {
    pub weights: [u16; BINS],
    /// When the weights were last halved, in seconds since the Unix epoch.
    pub halved_second: u64,
}

impl Default for Gaps {
    fn default() -> Self {
        Self { weights: [0; BINS], halved_second: 0 }
    }
}

pub fn bin_of(gap_ms: u64) -> usize {
    ((gap_ms / 250).isqrt()).min(BINS as u64 - 1) as usize
}

pub fn start_ms(bin: usize) -> u64 {
    (bin * bin) as u64 * 250
}

impl Gaps {
    pub fn record(&mut self, seconds: u64, now_second: u64) {
        if seconds < MIN_GAP_SECONDS {
            return;
        }
        let bin = bin_of(seconds * 1000);
        if now_second.abs_diff(self.halved_second) >= HALF_LIFE_SECONDS || self.weights[bin] > u16::MAX - GAP {
            self.halved_second = now_second;
            if self.weights.iter().copied().map(u32::from).sum::<u32>() > FEW_GAPS * u32::from(GAP) {
                self.weights.iter_mut().for_each(|weight| *weight /= 2);
            }
        }
        self.weights[bin] += GAP;
    }

    /// How many gaps ended in a bin.
    pub fn count(&self, bin: usize) -> f32 {
        f32::from(self.weights[bin]) / f32::from(GAP)
    }
}
