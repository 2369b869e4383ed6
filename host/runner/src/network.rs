//! What the requests of one revision share on their way out. No two revisions share any of it.

mod pool;

use std::{
    io,
    net::{IpAddr, ToSocketAddrs},
    sync::{Arc, LazyLock},
};

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::pool::Pool;
pub use self::pool::{Connection, MAX_IDLE, Origin};

/// For sockets and HTTP connections together. It leaves most of the process's descriptors to other revisions.
pub static MAX_SOCKETS: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(1024, |limit| (limit / 4).min(1024) as usize));

/// Each lookup blocks one of the threads that all revisions share, and cannot be cancelled.
const MAX_LOOKUPS: usize = 8;

pub struct Network {
    pub pool: Arc<Pool>,
    sockets: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            pool: Arc::default(),
            sockets: Semaphore::new(*MAX_SOCKETS).into(),
            lookups: Semaphore::new(MAX_LOOKUPS).into(),
        }
    }
}

impl Network {
    /// The right to one socket, unless the revision is at its limit.
    pub fn try_reserve_socket(&self) -> Option<OwnedSemaphorePermit> {
        self.sockets.clone().try_acquire_owned().inspect_err(|_| self.pool.clear()).ok()
    }

    pub async fn reserve_socket(&self) -> io::Result<OwnedSemaphorePermit> {
        match self.try_reserve_socket() {
            Some(permit) => Ok(permit),
            None => self.sockets.clone().acquire_owned().await.map_err(io::Error::other),
        }
    }

    /// Keeps a connection for a later request, unless another request may be waiting for its socket.
    pub fn release(&self, connection: Connection) {
        if self.sockets.available_permits() > 0 {
            self.pool.put(connection);
        }
    }

    pub async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Ok(address) = name.parse() {
            return Ok(vec![address]);
        }
        let (permit, name) = (self.lookups.clone().acquire_owned().await.map_err(io::Error::other)?, name.to_owned());
        let look_up = move || {
            let _permit = permit;
            Ok((name, 0).to_socket_addrs()?.map(|address| address.ip().to_canonical()).collect())
        };
        tokio::task::spawn_blocking(look_up).await?
    }
}
