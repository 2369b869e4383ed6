//! Fetches a provider's keys by OpenID Connect Discovery. A tenant chooses the URL.

use std::sync::Arc;

use ebb_net::client::{Guard, GuardedClient, SendError, read, root_cause, tls_error};
use ipnet::IpNet;
use reqwest::{ClientBuilder, Method, Request, Url};
use serde::Deserialize;
use tokio::sync::watch;

use crate::{
    error::FetchError,
    keys::{DISCOVERY_DOCUMENT, KEY_SET, Keys, MAX_DOCUMENT_BYTES},
};

pub struct Discovery {
    pub allowed: watch::Receiver<Vec<IpNet>>,
    pub builder: Arc<dyn Fn() -> reqwest::Result<ClientBuilder> + Send + Sync>,
}

#[derive(Deserialize)]
struct Document {
    issuer: String,
    jwks_uri: String,
}

impl Discovery {
    pub async fn keys(&self, issuer: &str) -> Result<Keys, FetchError> {
        // Fetches are minutes apart, so no client and no root store is kept between them.
        let guard = Guard { allowed: self.allowed.borrow().clone(), allows_loopback: false, requires_https: true };
        let builder = self.builder.clone();
        let client = GuardedClient::new(guard, move || builder());

        let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let document = get(&client, parse_url(&url, "the issuer")?, DISCOVERY_DOCUMENT).await?;
        let document: Document =
            serde_json::from_slice(&document).map_err(|_| FetchError::Malformed(DISCOVERY_DOCUMENT))?;
        if document.issuer != issuer {
            return Err(FetchError::OtherIssuer);
        }
        Keys::parse(&get(&client, parse_url(&document.jwks_uri, "its jwks_uri")?, KEY_SET).await?)
    }
}

fn parse_url(url: &str, what: &'static str) -> Result<Url, FetchError> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(FetchError::Url(what))
}

async fn get(client: &GuardedClient, url: Url, what: &'static str) -> Result<Vec<u8>, FetchError> {
    let response = client.send(Request::new(Method::GET, url)).await.map_err(|error| match error {
        SendError::Refused(refused) => FetchError::Refused(refused),
        SendError::TooManyRedirects => FetchError::Connection(error.to_string()),
        SendError::Http(error) => match tls_error(&error) {
            // Its message would list the certificate's names.
            Some(rustls::Error::InvalidCertificate(_)) => FetchError::Certificate,
            _ => FetchError::Connection(root_cause(&error)),
        },
    })?;
    if !response.status().is_success() {
        return Err(FetchError::Status(what, response.status()));
    }
    read(response, MAX_DOCUMENT_BYTES).await.map_err(|_| FetchError::Body(what))
}
