//! Finds a registry, logs in, and reads from it.
//!
//! A tenant chooses the address, so responses are limited in size and none is quoted in an error.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_net::client::{read, root_cause};
use oci_spec::{distribution::Reference, image::Digest};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use crate::{Login, Logins};

pub const MAX_RESPONSE_BYTES: usize = 4 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

const ACCEPTED_MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct Registries(pub(crate) reqwest::Client);

/// Access to the repository of an image that exists.
pub struct Session {
    client: reqwest::Client,
    repository: Url,
    /// The image's path in the repository.
    pub manifest: String,
    headers: HeaderMap,
    stated_digest: Option<HeaderValue>,
}

impl Session {
    pub async fn digest(&self) -> anyhow::Result<String> {
        let Some(digest) = &self.stated_digest else {
            return Ok(crate::digest(&self.get(&self.manifest, MAX_RESPONSE_BYTES).await?));
        };
        let digest = digest.to_str().ok().and_then(|digest| digest.parse::<Digest>().ok());
        Ok(digest.context("the registry gave a malformed digest")?.to_string())
    }

    pub async fn get(&self, path: &str, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
        let request = self.client.get(self.repository.join(path)?).headers(self.headers.clone());
        read(request.send().await?.error_for_status()?, max_bytes).await
    }
}

impl Registries {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self(ebb_net::client::builder()?.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build()?))
    }

    pub async fn digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        self.open(image, logins).await?.digest().await
    }

    pub(crate) async fn open(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Session> {
        let registry = image.resolve_registry();
        let manifest = format!("manifests/{}", image.digest().or(image.tag()).unwrap_or("latest"));
        let url = |scheme| Url::parse(&format!("{scheme}://{registry}/v2/{}/{manifest}", image.repository()));
        let head = |url: &Url| self.0.request(Method::HEAD, url.clone()).header(ACCEPT, ACCEPTED_MANIFESTS);

        let first = send_with_http_fallback(url("https")?, url("http")?, head).await;
        let (url, mut response) = first.map_err(|error| anyhow!(unreachable_message(&root_cause(&error))))?;

        let mut request = head(&url);
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = response
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_owned();
            for login in logins.matching.iter().map(Some).chain([None]) {
                let Some(authorized) = self.authorize(head(&url), &challenge, image, login, "pull").await? else {
                    continue;
                };
                request = authorized;
                response = request.try_clone().context("the request has a body")?.send().await?;
                if !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                    break;
                }
            }
        }
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => bail!("the registry has no such image; check the name and the tag, or push it"),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!(denied_message(registry, logins)),
            status => bail!("the registry answered {status}"),
        }

        Ok(Session {
            client: self.0.clone(),
            repository: url.join("..")?,
            manifest,
            headers: request.build()?.headers().clone(),
            stated_digest: response.headers().get("docker-content-digest").cloned(),
        })
    }

    /// `None` if the challenge cannot be met with this login.
    pub(crate) async fn authorize(
        &self,
        request: RequestBuilder,
        challenge: &str,
        image: &Reference,
        login: Option<&Login>,
        actions: &str,
    ) -> anyhow::Result<Option<RequestBuilder>> {
        let basic = |request: RequestBuilder, login: &Login| request.basic_auth(&login.username, Some(&login.password));
        let challenges = http_auth::parse_challenges(challenge).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(login.map(|login| basic(request, login)));
        };
        let fields: HashMap<_, _> = bearer.params.iter().map(|(name, value)| (*name, value.to_unescaped())).collect();
        let mut realm: Url =
            fields.get("realm").and_then(|realm| realm.parse().ok()).context("the registry names no token service")?;
        ensure!(realm.scheme() == "https" || is_local(&realm), "the registry's token service does not use HTTPS");
        let service = fields.get("service").map(|service| ("service", service));
        realm
            .query_pairs_mut()
            .extend_pairs(service)
            .append_pair("scope", &format!("repository:{}:{actions}", image.repository()));

        let response = login.into_iter().fold(self.0.get(realm), basic).send().await?;
        if response.status().is_client_error() {
            return Ok(None);
        }
        #[derive(Deserialize)]
        struct TokenResponse {
            token: Option<String>,
            access_token: Option<String>,
        }
        let granted =
            serde_json::from_slice::<TokenResponse>(&read(response.error_for_status()?, MAX_RESPONSE_BYTES).await?)
                .ok();
        let token =
            granted.and_then(|granted| granted.token.or(granted.access_token)).context("the registry gave no token")?;
        Ok(Some(request.bearer_auth(token)))
    }
}

/// Sends a request by HTTPS and, if that fails for a local registry, by HTTP. Returns the URL that worked, or else the
/// error of HTTPS.
pub async fn send_with_http_fallback(
    https: Url,
    http: Url,
    request: impl Fn(&Url) -> RequestBuilder,
) -> reqwest::Result<(Url, Response)> {
    let result = request(&https).send().await;
    if result.is_err()
        && is_local(&https)
        && let Ok(response) = request(&http).send().await
        // This is how a server that speaks TLS answers plain HTTP.
        && response.status() != StatusCode::BAD_REQUEST
    {
        return Ok((http, response));
    }
    Ok((https, result?))
}

/// Whether plain HTTP is allowed.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    matches!(host.rsplit('.').next(), Some("local" | "localhost"))
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn unreachable_message(cause: &str) -> String {
    let advice = if cause.contains("certificate") {
        "an operator can give the controller its CA through SSL_CERT_DIR"
    } else {
        "check the name, and that it is up. For a container's image that only the nodes can reach, an operator can \
         add the registry to registries-skipping-tag-resolving in config-deployment"
    };
    format!("cannot reach the registry ({cause}); {advice}")
}

fn denied_message(registry: &str, logins: &Logins) -> String {
    let advice = match logins.matching.len() {
        0 => format!("add a pull secret for {registry} to imagePullSecrets or to the service account"),
        _ => "the login in the pull secret".into(),
    };
    let advice = format!("access is denied, or there is no such image; check the name, and {advice}");
    [&[advice], &logins.faults[..]].concat().join("; ")
}
