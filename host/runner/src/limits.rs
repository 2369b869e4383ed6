//! What the requests of one instance of a revision share.

use std::sync::Arc;

use crate::memory::MemoryPool;

pub struct Limits {
    pub memory: Arc<MemoryPool>,
}
