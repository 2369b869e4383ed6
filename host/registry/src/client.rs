//! Finds a registry, logs in, and reads from it.
//!
//! A tenant chooses the address, so responses are limited in size and none is quoted in an error.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use ebb_net::client::{Guard, GuardedClient, SendError, read, root_cause, tls_error};
use oci_spec::{distribution::Reference, image::Digest};
use reqwest::{
    Method, Request, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use crate::{Login, Logins};

pub const MAX_RESPONSE_BYTES: usize = 4 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

const ACCEPTED_MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Clone)]
pub struct Registries(Arc<GuardedClient>);

/// Access to the repository of an image that exists.
pub struct Session {
    registries: Registries,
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
        let response = self.registries.send(Method::GET, &self.repository.join(path)?, &self.headers, None).await?;
        read(response.error_for_status()?, max_bytes).await
    }
}

impl Registries {
    /// Connects to any address. For a registry that the operator or the user of a command names, and in a tenant's pod.
    pub fn unrestricted() -> Self {
        Self::guarded(Guard::unrestricted())
    }

    /// For a registry that a tenant names.
    pub fn guarded(guard: Guard) -> Self {
        let builder =
            || Ok(ebb_net::trust::client_builder()?.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT));
        Self(Arc::new(GuardedClient::new(guard, builder)))
    }

    pub(crate) fn guard(&self) -> &Guard {
        self.0.guard()
    }

    pub async fn digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        self.open(image, logins).await?.digest().await
    }

    pub(crate) async fn open(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Session> {
        let registry = image.resolve_registry();
        let manifest = format!("manifests/{}", image.digest().or(image.tag()).unwrap_or("latest"));
        let url = |scheme| Url::parse(&format!("{scheme}://{registry}/v2/{}/{manifest}", image.repository()));
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(ACCEPTED_MANIFESTS))]);

        let first = self.send_with_http_fallback(Method::HEAD, url("https")?, url("http")?, &headers).await;
        let (url, mut response) = first.map_err(|error| match error {
            SendError::Http(error) => anyhow!(unreachable_message(&root_cause(&error))),
            error => error.into(),
        })?;

        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = response
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_owned();
            for login in logins.matching.iter().map(Some).chain([None]) {
                let Some(authorization) = self.authorize(&challenge, image, login, "pull").await? else { continue };
                headers.extend(authorization);
                response = self.send(Method::HEAD, &url, &headers, None).await?;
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
            registries: self.clone(),
            repository: url.join("..")?,
            manifest,
            headers,
            stated_digest: response.headers().get("docker-content-digest").cloned(),
        })
    }

    /// The header that meets the challenge, or `None` if this login cannot.
    pub(crate) async fn authorize(
        &self,
        challenge: &str,
        image: &Reference,
        login: Option<&Login>,
        actions: &str,
    ) -> anyhow::Result<Option<HeaderMap>> {
        let basic = |login: &Login| STANDARD.encode(format!("{}:{}", login.username, login.password));
        let basic = login.map(|login| authorization("Basic", &basic(login))).transpose()?;
        let challenges = http_auth::parse_challenges(challenge).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(basic);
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

        let response = self.send(Method::GET, &realm, &basic.unwrap_or_default(), None).await;
        let response = response.context("cannot reach the registry's token service")?;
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
        authorization("Bearer", &token).map(Some)
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response, SendError> {
        let mut request = Request::new(method, url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers.clone(), body.map(Into::into));
        self.0.send(request).await
    }

    /// Sends a request by HTTPS and, to a local registry that has no TLS, by HTTP. Returns the URL that worked, or else
    /// the error of HTTPS.
    pub(crate) async fn send_with_http_fallback(
        &self,
        method: Method,
        https: Url,
        http: Url,
        headers: &HeaderMap,
    ) -> Result<(Url, Response), SendError> {
        let result = self.send(method.clone(), &https, headers, None).await;
        if is_local(&https) && result.as_ref().is_err_and(may_lack_tls) {
            match self.send(method, &http, headers, None).await {
                // A server that speaks TLS answers plain HTTP with 400.
                Ok(response) if response.status() != StatusCode::BAD_REQUEST => return Ok((http, response)),
                Err(refused @ SendError::Refused(_)) => return Err(refused),
                _ => {}
            }
        }
        Ok((https, result?))
    }
}

/// Whether the port is closed or answers with something other than TLS. A bad certificate is neither.
fn may_lack_tls(error: &SendError) -> bool {
    let SendError::Http(error) = error else { return false };
    error.is_connect() && matches!(tls_error(error), None | Some(rustls::Error::InvalidMessage(_)))
}

fn authorization(scheme: &str, credentials: &str) -> anyhow::Result<HeaderMap> {
    let mut value = HeaderValue::try_from(format!("{scheme} {credentials}")).context("the token is malformed")?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(AUTHORIZATION, value)]))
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
