//! The HTTP client for registries, metric endpoints, collectors and downloads.

mod guard;
mod guarded;
#[cfg(test)]
mod tests;

use std::{error::Error, io};

use anyhow::ensure;
pub use guard::{Guard, Refused};
pub use guarded::{GuardedClient, SendError};
use reqwest::{Certificate, Response};

/// Trusts the public authorities, and those in `SSL_CERT_DIR` or `SSL_CERT_FILE`.
pub fn builder() -> reqwest::Result<reqwest::ClientBuilder> {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|root| Certificate::from_der(root));
    let client = reqwest::Client::builder().tls_certs_merge(roots.collect::<Result<Vec<_>, _>>()?);
    Ok(client.user_agent(concat!("ebb/", env!("CARGO_PKG_VERSION"))))
}

/// Reads a body, up to a limit.
pub async fn read(mut response: Response, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(bytes.len() + chunk.len() <= max_bytes, "the answer is over {} MiB", max_bytes >> 20);
        bytes.extend(chunk);
    }
    Ok(bytes)
}

/// The innermost cause, which leaves out the URL.
pub fn root_cause(error: &reqwest::Error) -> String {
    anyhow::Chain::new(error).next_back().map(ToString::to_string).unwrap_or_default()
}

/// What TLS objected to, if that is why a request failed.
pub fn tls_error(error: &reqwest::Error) -> Option<&rustls::Error> {
    // `source` skips the error that an `io::Error` wraps.
    let mut causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&cause| {
        match cause.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => cause.source(),
        }
    });
    causes.find_map(|cause| cause.downcast_ref())
}
