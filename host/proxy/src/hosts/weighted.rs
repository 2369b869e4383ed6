//! Splits traffic by percent.

/// A random one of `shares`, weighted by their percents.
pub fn choose<T>(shares: &[(u8, T)]) -> Option<&T> {
    let mut roll = i32::from(fastrand::u8(..100));
    let chosen = shares.iter().find(|(percent, _)| {
        roll -= i32::from(*percent);
        roll < 0
    });
    chosen.map(|(_, share)| share)
}
