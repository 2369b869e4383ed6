//! Hashes on which all proxies agree, for choices that they must make alike.

use ring::digest::{Context, SHA256};

/// Clients choose some of the parts, so the hash must not let them find another's value.
pub fn hash(parts: &[&[u8]]) -> u64 {
    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    digest.finish().as_ref().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// For rendezvous hashing: a key goes to the candidate with the highest score. So a candidate that comes or goes moves
/// only its own keys. Both arguments are hashes.
pub fn score(key: u64, candidate: u64) -> u64 {
    fastrand::Rng::with_seed(key ^ candidate).u64(..)
}

/// With this score, each candidate wins in proportion to its weight.
pub fn weighted_score(key: u64, candidate: u64, weight: u8) -> f64 {
    let uniform = ((score(key, candidate) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64;
    f64::from(weight) / -uniform.ln()
}
