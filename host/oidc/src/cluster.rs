//! The issuer of the cluster's service-account tokens.
//!
//! Its URL often cannot be reached, or asks for a login, so its keys come from the API server.

use std::time::Duration;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    error::FetchError,
    keys::{DISCOVERY_DOCUMENT, KEY_SET, Keys, MAX_DOCUMENT_BYTES},
};

/// Leaves most of a fetch's time for a provider, which does not need the API server.
const NAME_TIMEOUT: Duration = Duration::from_secs(3);
const NAME_LIFETIME: Duration = Duration::from_secs(300);
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub struct ClusterIssuer {
    client: kube::Client,
    name: Mutex<CachedName>,
}

struct CachedName {
    /// `None` if the API server issues no tokens.
    name: Result<Option<String>, FetchError>,
    expires: Instant,
}

impl ClusterIssuer {
    pub fn new(client: kube::Client) -> Self {
        Self { client, name: Mutex::new(CachedName { name: Err(FetchError::Timeout), expires: Instant::now() }) }
    }

    pub async fn is(&self, issuer: &str) -> Result<bool, FetchError> {
        let mut cached = self.name.lock().await;
        if cached.expires <= Instant::now() {
            let name = timeout(NAME_TIMEOUT, self.fetch_name()).await.unwrap_or(Err(FetchError::Timeout));
            cached.expires = Instant::now() + if name.is_ok() { NAME_LIFETIME } else { RETRY_DELAY };
            if name.is_ok() || cached.name.is_err() {
                cached.name = name;
            }
        }
        cached.name.clone().map(|name| name.as_deref() == Some(issuer))
    }

    pub async fn keys(&self) -> Result<Keys, FetchError> {
        Keys::parse(&self.get("/openid/v1/jwks", KEY_SET).await?)
    }

    async fn fetch_name(&self) -> Result<Option<String>, FetchError> {
        #[derive(Deserialize)]
        struct Document {
            issuer: String,
        }
        let document = match self.get("/.well-known/openid-configuration", DISCOVERY_DOCUMENT).await {
            Err(FetchError::Status(_, StatusCode::NOT_FOUND)) => return Ok(None),
            document => serde_json::from_slice::<Document>(&document?),
        };
        Ok(Some(document.map_err(|_| FetchError::Malformed(DISCOVERY_DOCUMENT))?.issuer))
    }

    async fn get(&self, path: &str, what: &'static str) -> Result<Vec<u8>, FetchError> {
        let request = Request::get(path).body(Body::empty()).map_err(|_| FetchError::Url(what))?;
        let response = self.client.send(request).await.map_err(|error| {
            tracing::warn!("cannot get {path} from the API server: {error}");
            FetchError::Connection("to the API server".into())
        })?;
        if !response.status().is_success() {
            return Err(FetchError::Status(what, response.status()));
        }
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect().await;
        Ok(body.map_err(|_| FetchError::Body(what))?.to_bytes().into())
    }
}
