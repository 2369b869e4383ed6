//! A real Redis on the gateway's host, where pods can reach it.

use std::{
    net::{SocketAddr, TcpStream},
    process::{Child, Command},
};

use super::{Prometheus, eventually};

/// Stopped when dropped.
pub struct Redis {
    pub address: SocketAddr,
    pub password: String,
    child: Child,
}

impl Redis {
    pub fn start() -> Self {
        let (address, password) = (Prometheus::free_address(), format!("{:x}", fastrand::u128(..)));
        let mut command = Command::new("redis-server");
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(["--requirepass", &password, "--save", "", "--logfile", "/dev/null"]);
        let redis = Self { address, password, child: command.spawn().expect("redis-server on the PATH") };
        eventually("Redis listens", || Ok(TcpStream::connect(address)?));
        redis
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("Redis to end");
    }
}
