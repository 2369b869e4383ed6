//! Finds an image in its registry, and reads from its repository.

use anyhow::{Context, bail, ensure};
use ebb_net::client::read;
use oci_spec::{distribution::Reference, image::Digest};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{ACCEPT, HeaderMap, HeaderValue},
};

use crate::{
    Failure, Logins, Registries,
    session::Session,
    transport::{MAX_RESPONSE_BYTES, Message},
};

const ACCEPTED_MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// An image that exists.
pub struct RemoteImage {
    session: Session,
    /// The manifest's path in the repository.
    path: String,
    /// The manifest's digest, if the registry has said it.
    pub stated_digest: Option<String>,
}

impl RemoteImage {
    /// Docker Hub counts this as a pull.
    pub async fn manifest(&self) -> anyhow::Result<Vec<u8>> {
        self.get(&self.path, MAX_RESPONSE_BYTES).await
    }

    pub async fn get(&self, path: &str, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
        let content = self.get_if_present(path, max_bytes).await?;
        content.with_context(|| format!("the registry answered {}", StatusCode::NOT_FOUND))
    }

    pub async fn get_if_present(&self, path: &str, max_bytes: usize) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(response) = self.request(Method::GET, path).await? else { return Ok(None) };
        read(response, max_bytes).await.map(Some)
    }

    /// The path of the manifest under another tag of the repository: by its digest, if the registry says that.
    pub async fn resolve_tag(&self, tag: &str) -> anyhow::Result<Option<String>> {
        let Some(response) = self.request(Method::HEAD, &format!("manifests/{tag}")).await? else { return Ok(None) };
        Ok(Some(format!("manifests/{}", stated_digest(&response)?.as_deref().unwrap_or(tag))))
    }

    pub fn url(&self, path: &str) -> anyhow::Result<Url> {
        Ok(self.session.repository.join(path)?)
    }

    pub async fn send(&self, method: Method, url: &Url) -> anyhow::Result<Response> {
        Ok(Failure::check_available(self.session.send(&message(method), url).await?)?)
    }

    /// `None` for a 404.
    async fn request(&self, method: Method, path: &str) -> anyhow::Result<Option<Response>> {
        let response = self.send(method, &self.url(path)?).await?;
        let status = response.status();
        ensure!(status.is_success() || status == StatusCode::NOT_FOUND, "the registry answered {status}");
        Ok(status.is_success().then_some(response))
    }
}

impl Registries {
    pub async fn digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        let found = self.find(image, logins).await?;
        match found.stated_digest {
            Some(digest) => Ok(digest),
            None => Ok(crate::digest(&found.manifest().await?)),
        }
    }

    /// Asks with HEAD.
    pub(crate) async fn find(&self, image: &Reference, logins: &Logins) -> anyhow::Result<RemoteImage> {
        let found = self.find_if_present(image, logins).await?;
        found.context("the registry has no such image; check the name and the tag, or push it")
    }

    pub(crate) async fn find_if_present(
        &self,
        image: &Reference,
        logins: &Logins,
    ) -> anyhow::Result<Option<RemoteImage>> {
        let path = format!("manifests/{}", image.digest().or(image.tag()).unwrap_or("latest"));
        let (head, full_path) = (message(Method::HEAD), format!("{}/{path}", image.repository()));
        let (session, response) = Session::open(self, image, logins, "pull", &head, &full_path).await?;
        let response = Failure::check_available(response)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let host = response.url().authority();
                let redirected_to = Some(host).filter(|host| *host != session.repository.authority());
                bail!(Failure::Denied(denied_message(image, logins, redirected_to)))
            }
            status => bail!("the registry answered {status}"),
        }
        Ok(Some(RemoteImage { session, path, stated_digest: stated_digest(&response)? }))
    }
}

fn stated_digest(response: &Response) -> anyhow::Result<Option<String>> {
    let stated = response.headers().get("docker-content-digest").map(|digest| {
        let digest = digest.to_str().ok().and_then(|digest| digest.parse::<Digest>().ok());
        digest.map(|digest| digest.to_string()).context("the registry gave a malformed digest")
    });
    stated.transpose()
}

fn message(method: Method) -> Message {
    let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(ACCEPTED_MANIFESTS))]);
    Message { headers, ..Message::new(method) }
}

fn denied_message(image: &Reference, logins: &Logins, redirected_to: Option<&str>) -> String {
    let advice = match (redirected_to, logins.matching.len()) {
        (Some(host), _) => format!("that a pull secret has a login for {host}, to which the registry redirects"),
        (None, 0) => {
            format!("add a pull secret for {} to imagePullSecrets or to the service account", image.resolve_registry())
        }
        (None, _) => "the login in the pull secret".into(),
    };
    let advice = format!("access is denied, or there is no such image; check the name, and {advice}");
    [&[advice], &logins.faults[..]].concat().join("; ")
}
