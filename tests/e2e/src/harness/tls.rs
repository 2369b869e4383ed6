//! Certificates, and requests over TLS.

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use super::{HttpClient, kubectl::program, namespace::Namespace};

/// Self-signed.
pub struct Certificate(TempDir);

impl Certificate {
    /// Makes a new one, and puts it in the Secret, in place of any other.
    pub fn store(namespace: &Namespace, secret: &str, host: &str) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| folder.path().join(name).display().to_string());
        program("openssl", "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test")
            .argument(format!("-addext=subjectAltName=DNS:{host}"))
            .argument(format!("-out={certificate}"))
            .argument(format!("-keyout={key}"))
            .run();
        let create = format!("create secret tls {secret} --cert={certificate} --key={key} --dry-run=client");
        namespace.apply(namespace.kubectl(&create).json());
        Self(folder)
    }

    /// The test app's report, from a server that has exactly this certificate.
    pub fn try_get(&self, client: &HttpClient) -> Result<Value> {
        let words = format!(
            "--silent --show-error --fail --noproxy * --connect-to ::{} https://{}/ --cacert",
            client.gateway, client.host
        );
        Ok(serde_json::from_str(&program("curl", &words).argument(self.0.path().join("tls.crt").display()).try_run()?)?)
    }
}
