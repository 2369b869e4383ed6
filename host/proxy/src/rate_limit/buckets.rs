//! Token buckets, each kept as the time at which it is full again (the generic cell rate algorithm).

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// The buckets of all Routes together, which share them equally, and the bounds of one Route's share.
const MAX_BUCKETS: usize = 400_000;
pub const MAX_PER_ROUTE: usize = 100_000;
const MIN_PER_ROUTE: usize = 100;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(10);

/// What one request takes from one bucket. Proxies of different releases send this to each other.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub bucket: u64,
    /// The time that the bucket needs to make up for the request.
    pub cost: Duration,
    /// The time that an empty bucket needs to fill.
    pub period: Duration,
}

/// A refusal has the index of the charge that must wait longest, and that wait.
pub type Verdict = Result<(), (usize, Duration)>;

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    /// For each charge: the time until its bucket is full.
    pub debts: Vec<Duration>,
}

#[derive(Default)]
pub struct Buckets {
    by_route: RwLock<HashMap<u64, Arc<Mutex<Table>>>>,
    expired: Mutex<Option<Instant>>,
}

/// A bucket that is absent is full.
#[derive(Default)]
struct Table(HashMap<u64, Instant>);

impl Buckets {
    /// Takes nothing.
    pub fn check(&self, route: u64, charges: &[Charge]) -> Verdict {
        self.table(route).0.lock().check(charges, Instant::now())
    }

    /// Takes from all of the buckets, or from none.
    pub fn charge(&self, route: u64, charges: &[Charge]) -> Answer {
        let (table, capacity) = self.table(route);
        let (mut table, now) = (table.lock(), Instant::now());
        let verdict = table.check(charges, now);
        let debts = charges.iter().map(|charge| {
            let debt = table.debt(charge, now) + if verdict.is_ok() { charge.cost } else { Duration::ZERO };
            table.raise(charge, now, debt, capacity);
            debt
        });
        Answer { verdict, debts: debts.collect() }
    }

    /// Takes in another proxy's [`Answer::debts`].
    pub fn learn(&self, route: u64, charges: &[Charge], debts: &[Duration]) {
        let (table, capacity) = self.table(route);
        let (mut table, now) = (table.lock(), Instant::now());
        charges.iter().zip(debts).for_each(|(charge, debt)| table.raise(charge, now, *debt, capacity));
    }

    pub fn expire(&self) {
        let (mut expired, now) = (self.expired.lock(), Instant::now());
        if expired.is_some_and(|last| now - last < EXPIRY_INTERVAL) {
            return;
        }
        *expired = Some(now);
        let tables = Vec::from_iter(self.by_route.read().values().cloned());
        let capacity = capacity(tables.len());
        for table in tables {
            let mut table = table.lock();
            table.0.retain(|_, full_at| *full_at > now);
            table.trim_to(capacity);
            table.0.shrink_to_fit();
        }
        self.by_route.write().retain(|_, table| Arc::strong_count(table) > 1 || !table.lock().0.is_empty());
    }

    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.by_route.read().values().map(|table| table.lock().0.len()).sum()
    }

    /// Also returns how many buckets it may have.
    fn table(&self, route: u64) -> (Arc<Mutex<Table>>, usize) {
        let (found, routes) = {
            let by_route = self.by_route.read();
            (by_route.get(&route).cloned(), by_route.len())
        };
        (found.unwrap_or_else(|| self.by_route.write().entry(route).or_default().clone()), capacity(routes))
    }
}

fn capacity(routes: usize) -> usize {
    (MAX_BUCKETS / routes.max(1)).clamp(MIN_PER_ROUTE, MAX_PER_ROUTE)
}

impl Table {
    fn debt(&self, charge: &Charge, now: Instant) -> Duration {
        self.0.get(&charge.bucket).map_or(Duration::ZERO, |full_at| *full_at - now)
    }

    fn check(&self, charges: &[Charge], now: Instant) -> Verdict {
        let waits = charges.iter().map(|charge| (self.debt(charge, now) + charge.cost).saturating_sub(charge.period));
        waits.enumerate().filter(|(_, wait)| !wait.is_zero()).max_by_key(|(_, wait)| *wait).map_or(Ok(()), Err)
    }

    fn raise(&mut self, charge: &Charge, now: Instant, debt: Duration, capacity: usize) {
        if debt > self.debt(charge, now) {
            if self.0.len() >= capacity && !self.0.contains_key(&charge.bucket) {
                self.trim_to(capacity / 2);
            }
            self.0.insert(charge.bucket, now + debt);
        }
    }

    /// Keeps the buckets that are furthest from full, so that a flood of new clients frees none that is at its limit.
    fn trim_to(&mut self, count: usize) {
        if self.0.len() > count {
            let mut buckets = Vec::from_iter(self.0.drain());
            buckets.select_nth_unstable_by(count, |(_, one), (_, other)| other.cmp(one));
            self.0.extend(buckets.into_iter().take(count));
        }
    }
}
