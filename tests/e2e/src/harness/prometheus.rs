//! A real Prometheus on the gateway's host, where pods can reach it.

use std::{
    fmt::Write,
    fs,
    net::{SocketAddr, TcpListener},
    process::{Child, Command},
};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use super::{HttpClient, environment, items};

/// Stopped when dropped.
pub struct Prometheus {
    address: SocketAddr,
    child: Child,
    _folder: TempDir,
}

impl Prometheus {
    pub fn free_address() -> SocketAddr {
        let host = environment::gateway().rsplit_once(':').expect("a port").0.to_owned();
        TcpListener::bind((host, 0)).and_then(|listener| listener.local_addr()).expect("a free port")
    }

    pub fn start(address: SocketAddr, configuration: &str) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        fs::write(folder.path().join("prometheus.yml"), configuration).expect("room for a file");
        let mut command = Command::new("prometheus");
        command.current_dir(&folder).arg(format!("--web.listen-address={address}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]);
        Self { address, child: command.spawn().expect("prometheus on the PATH"), _folder: folder }
    }

    /// The `data` of the answer at `/api/v1/PATH`.
    pub fn try_get(&self, path: &str) -> Result<Value> {
        let client = HttpClient::new(self.address.to_string(), self.address.to_string());
        Ok(client.try_get(&format!("/api/v1/{path}"))?["data"].take())
    }

    /// The labels of each series in the result that has a number.
    pub fn try_query(&self, query: &str) -> Result<Vec<Value>> {
        let mut path = "query?query=".to_owned();
        query.bytes().try_for_each(|byte| write!(path, "%{byte:02X}"))?;
        let answer = self.try_get(&path)?;
        let numbers = items(&answer["result"]).iter().filter(|series| series["value"][1] != "NaN");
        Ok(numbers.map(|series| series["metric"].clone()).collect())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("Prometheus to end");
    }
}
