//! Finds a registry, logs in, and reads from it.
//!
//! A tenant chooses the address, so answers are limited in size and none is quoted in an error.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use anyhow::{Context, bail, ensure};
use ebb_net::client::{read, root_cause};
use oci_spec::{distribution::Reference, image::Digest};
use reqwest::{
    Method, RequestBuilder, StatusCode, Url,
    header::{ACCEPT, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use crate::{Login, Logins};

pub const MAX_ANSWER_BYTES: usize = 4 << 20;

const PATIENCE: Duration = Duration::from_secs(60);

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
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
            return Ok(crate::digest(&self.get(&self.manifest, MAX_ANSWER_BYTES).await?));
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
        Ok(Self(ebb_net::client::builder()?.connect_timeout(PATIENCE).read_timeout(PATIENCE).build()?))
    }

    pub async fn digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        self.open(image, logins).await?.digest().await
    }

    pub(crate) async fn open(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Session> {
        let registry = image.resolve_registry();
        let manifest = format!("manifests/{}", image.digest().or(image.tag()).unwrap_or("latest"));
        let url = |scheme| Url::parse(&format!("{scheme}://{registry}/v2/{}/{manifest}", image.repository()));
        let ask = |url: &Url| self.0.request(Method::HEAD, url.clone()).header(ACCEPT, MANIFESTS);

        let (mut url, plain) = (url("https")?, url("http")?);
        let mut answer = ask(&url).send().await;
        if let Some(secure) = answer.as_ref().err().filter(|_| is_local(&url)) {
            let secure = root_cause(secure);
            url = plain;
            answer = ask(&url).send().await;
            // This is how a server that speaks TLS answers plain HTTP.
            ensure!(
                answer.as_ref().is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST),
                unreachable(&secure)
            );
        }
        let mut answer = answer.map_err(|error| anyhow::anyhow!(unreachable(&root_cause(&error))))?;

        let mut request = ask(&url);
        if answer.status() == StatusCode::UNAUTHORIZED {
            let challenge = answer
                .headers()
                .get(WWW_AUTHENTICATE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_owned();
            for login in logins.matching.iter().map(Some).chain([None]) {
                let Some(authorized) = self.authorize(ask(&url), &challenge, image, login, "pull").await? else {
                    continue;
                };
                request = authorized;
                answer = request.try_clone().context("the request has a body")?.send().await?;
                if !matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                    break;
                }
            }
        }
        match answer.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => bail!("the registry has no such image; check the name and the tag, or push it"),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!(denied(registry, logins)),
            status => bail!("the registry answered {status}"),
        }

        Ok(Session {
            client: self.0.clone(),
            repository: url.join("..")?,
            manifest,
            headers: request.build()?.headers().clone(),
            stated_digest: answer.headers().get("docker-content-digest").cloned(),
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

        let answer = login.into_iter().fold(self.0.get(realm), basic).send().await?;
        if answer.status().is_client_error() {
            return Ok(None);
        }
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let grant = serde_json::from_slice::<Grant>(&read(answer.error_for_status()?, MAX_ANSWER_BYTES).await?).ok();
        let token = grant.and_then(|grant| grant.token.or(grant.access_token)).context("the registry gave no token")?;
        Ok(Some(request.bearer_auth(token)))
    }
}

/// Whether plain HTTP will do.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    matches!(host.rsplit('.').next(), Some("local" | "localhost"))
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn unreachable(cause: &str) -> String {
    let advice = if cause.contains("certificate") {
        "an operator can give the controller its CA through SSL_CERT_DIR"
    } else {
        "check the name, and that it is up. For a container's image that only the nodes can reach, an operator can \
         add the registry to registries-skipping-tag-resolving in config-deployment"
    };
    format!("cannot reach the registry ({cause}); {advice}")
}

fn denied(registry: &str, logins: &Logins) -> String {
    let advice = match logins.matching.len() {
        0 => format!("add a pull secret for {registry} to imagePullSecrets or to the service account"),
        _ => "the login in the pull secret".into(),
    };
    let advice = format!("access is denied, or there is no such image; check the name, and {advice}");
    [&[advice], &logins.faults[..]].concat().join("; ")
}
