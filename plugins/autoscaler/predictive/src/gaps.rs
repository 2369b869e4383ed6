//! A histogram of the times for which a revision was idle, in which old gaps fade.
//!
//! Bins widen with the square root of the gap: 8 seconds at one minute, 30 at a quarter of an hour, 60 at one hour.
//! Each gap is filed with the age of the burst that it interrupted, since a job that has run for as long as it usually
//! does is probably over.

/// Shorter gaps are the pauses within a burst, through which the pod always stays.
pub const MIN_GAP_SECONDS: u64 = 5;

/// The last takes every gap of four hours or more.
pub const BINS: usize = 241;

/// The weight of a new gap. It leaves room for a few halvings.
const GAP: u16 = 16;

const HALF_LIFE_SECONDS: u64 = 6 * 3600;

/// A revision that has fewer gaps than this forgets none.
const FEW_GAPS: u32 = 16;

/// The boundaries, in seconds, between the four ages of a burst.
const AGES: [u64; 3] = [5, 30, 60];

/// What a gap counts for, by how many ages it is away from the present burst.
const SIMILARITY: [f32; AGES.len() + 1] = [1.0, 1.0 / 4.0, 1.0 / 16.0, 1.0 / 64.0];

#[derive(Default)]
pub struct Gaps {
    pub cells: Vec<Cell>,
    /// When the weights were last halved, in seconds since the Unix epoch.
    pub halved_second: u64,
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub age: u8,
    pub bin: u8,
    pub weight: u16,
}

pub fn bin_of(gap_ms: u64) -> usize {
    (gap_ms / 250).isqrt().min(BINS as u64 - 1) as usize
}

pub fn start_ms(bin: usize) -> u64 {
    (bin * bin) as u64 * 250
}

fn age_of(burst_seconds: u64) -> u8 {
    AGES.partition_point(|age| *age < burst_seconds) as u8
}

impl Gaps {
    pub fn record(&mut self, seconds: u64, burst_seconds: u64, now_second: u64) {
        if seconds < MIN_GAP_SECONDS {
            return;
        }
        let is_full = self.cells.iter().any(|cell| cell.weight > u16::MAX - GAP);
        if now_second.abs_diff(self.halved_second) >= HALF_LIFE_SECONDS || is_full {
            self.halved_second = now_second;
            if self.cells.iter().map(|cell| u32::from(cell.weight)).sum::<u32>() > FEW_GAPS * u32::from(GAP) {
                self.cells.iter_mut().for_each(|cell| cell.weight /= 2);
                self.cells.retain(|cell| cell.weight > 0);
            }
        }
        let (age, bin) = (age_of(burst_seconds), bin_of(seconds * 1000) as u8);
        match self.cells.iter_mut().find(|cell| (cell.age, cell.bin) == (age, bin)) {
            Some(cell) => cell.weight += GAP,
            None => self.cells.push(Cell { age, bin, weight: GAP }),
        }
    }

    /// How many gaps ended in each bin, after a burst of about this length.
    pub fn counts(&self, burst_seconds: u64) -> [f32; BINS] {
        let (mut counts, age) = ([0.0; BINS], age_of(burst_seconds));
        for cell in &self.cells {
            let similarity = SIMILARITY.get(usize::from(cell.age.abs_diff(age)));
            if let Some((count, similarity)) = counts.get_mut(usize::from(cell.bin)).zip(similarity) {
                *count += f32::from(cell.weight) / f32::from(GAP) * similarity;
            }
        }
        counts
    }
}
