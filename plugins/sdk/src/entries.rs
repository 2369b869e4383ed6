//! Finds a parameter or a configuration key.

/// Finds the first of `keys` that is set, and returns that key with its value.
///
/// List a key before its aliases. The key that comes back is the one for a [`Fault`](crate::Fault).
///
/// ```
/// let entries = [("minScale".into(), "1".into()), ("window".into(), "6s".into())];
/// assert_eq!(ebb_sdk::lookup(&entries, &["min-scale", "minScale"]), Some(("minScale", "1")));
/// assert_eq!(ebb_sdk::lookup(&entries, &["window", "minScale"]), Some(("window", "6s")));
/// assert_eq!(ebb_sdk::lookup(&entries, &["target"]), None);
/// ```
pub fn lookup<'a>(entries: &'a [(String, String)], keys: &[&str]) -> Option<(&'a str, &'a str)> {
    let (key, value) = keys.iter().find_map(|wanted| entries.iter().find(|(key, _)| key == wanted))?;
    Some((key, value))
}
