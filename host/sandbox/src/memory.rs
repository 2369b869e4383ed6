//! Caps the total of a component's memories and tables.

use wasmtime::{ResourceLimiter, Result};

use crate::Error;

pub struct MemoryLimiter {
    limit: usize,
    used: usize,
}

impl MemoryLimiter {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    /// Memories and tables never shrink, so this is also the peak.
    pub fn used(&self) -> usize {
        self.used
    }

    /// Traps at the limit, since a plain refusal would show only as whatever the plugin's allocator does next.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit_bytes: usize) -> Result<bool> {
        let used = self.used.saturating_add(desired.saturating_sub(current).saturating_mul(unit_bytes));
        if used > self.limit {
            return Err(Error::OutOfMemory { limit: self.limit }.into());
        }
        let allowed = maximum.is_none_or(|maximum| desired <= maximum);
        if allowed {
            self.used = used;
        }
        Ok(allowed)
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memories_and_tables_share_one_limit() {
        let mut memory = MemoryLimiter::new(1000 + 10 * size_of::<usize>());
        assert!(memory.memory_growing(0, 400, None).unwrap());
        assert!(memory.memory_growing(0, 400, None).unwrap());
        assert!(!memory.memory_growing(400, 600, Some(500)).unwrap(), "refused growth is not charged");
        assert!(memory.memory_growing(400, 600, None).unwrap());
        assert!(memory.table_growing(0, 10, None).unwrap());
        let refusal = memory.table_growing(10, 11, None).unwrap_err();
        assert!(matches!(refusal.downcast_ref(), Some(Error::OutOfMemory { .. })), "{refusal}");
    }
}
