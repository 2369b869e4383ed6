//! Verifies bearer tokens: those of an OpenID Connect provider, and those of the cluster's service accounts.

mod cluster;
mod crypto;
mod discovery;
mod error;
mod issuers;
mod keys;
#[cfg(test)]
mod tests;
mod token;

use std::sync::Arc;

pub use error::{Error, FetchError};
use futures::FutureExt;
use ipnet::IpNet;
pub use token::Claims;
use tokio::sync::watch;

use crate::{cluster::ClusterIssuer, discovery::Discovery, issuers::Issuers, token::Token};

/// Clones share their keys, and may be used on any runtime.
#[derive(Clone)]
pub struct Verifier(Arc<Issuers>);

impl Verifier {
    /// `allowed` is the operator's `allowed-lookup-addresses`. Keys are fetched on the runtime that calls this, and
    /// nothing is fetched or built before the first token.
    pub fn new(client: kube::Client, allowed: watch::Receiver<Vec<IpNet>>) -> Self {
        Self::with_discovery(client, Discovery { allowed, builder: Arc::new(ebb_net::trust::client_builder) })
    }

    fn with_discovery(client: kube::Client, discovery: Discovery) -> Self {
        let sources = Arc::new((ClusterIssuer::new(client), discovery));
        Self(Issuers::new(move |issuer| {
            let sources = sources.clone();
            async move {
                let (cluster, discovery) = &*sources;
                match cluster.is(&issuer).await {
                    Ok(true) => cluster.keys().await,
                    Ok(false) => discovery.keys(&issuer).await,
                    Err(unknown) => discovery.keys(&issuer).await.map_err(|error| error.and(unknown)),
                }
            }
            .boxed()
        }))
    }

    /// Waits only if the token's key is not known yet.
    pub async fn verify(&self, token: &str, issuer: &str, audience: &str) -> Result<Claims, Error> {
        let token = Token::parse(token)?;
        let cached = self.0.cached(issuer).map(|keys| token.verify(&keys, issuer, audience));
        if let Some(result) = cached.filter(|result| *result != Err(Error::UnknownKey)) {
            return result;
        }
        token.check_stated_issuer(issuer)?;
        let keys = self.0.refreshed(issuer).await?;
        token.verify(&keys, issuer, audience)
    }
}
