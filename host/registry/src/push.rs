//! Stores a component as an OCI artifact, in the layout of the CNCF's Wasm working group.

use anyhow::{Context, bail, ensure};
use ebb_net::client::read;
use oci_spec::distribution::Reference;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Login, Logins, Registries, digest,
    session::Session,
    transport::{MAX_RESPONSE_BYTES, Message},
};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// The names of a component's imports and exports, which its artifact lists.
#[derive(Default, Serialize)]
pub struct Interfaces {
    pub exports: Vec<String>,
    pub imports: Vec<String>,
}

struct Upload(Session);

impl Registries {
    /// Returns the manifest's digest.
    pub async fn push(
        &self,
        image: &Reference,
        login: Option<&Login>,
        component: Vec<u8>,
        interfaces: &Interfaces,
    ) -> anyhow::Result<String> {
        ensure!(image.digest().is_none(), "name a tag, and not a digest");
        let (logins, version_check) = (Logins::only(login), Message::new(Method::GET));
        let upload = Upload(Session::open(self, image, &logins, "pull,push", &version_check, "").await?.0);
        let layer = upload.blob(component, "application/wasm").await?;
        let config = json!({
            // A fixed time gives the same component the same manifest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layer["digest"]],
            "component": interfaces,
        });
        let config = upload.blob(config.to_string().into(), "application/vnd.wasm.config.v0+json").await?;
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string();
        let url = upload.0.repository.join(&format!("manifests/{}", image.tag().unwrap_or("latest")))?;
        upload.send(Method::PUT, &url, Some(MANIFEST), manifest.clone().into()).await?;
        Ok(digest(manifest.as_bytes()))
    }
}

const DENIED: &str = "access is denied; log in to the registry with `docker login` or `podman login`";

impl Upload {
    async fn send(
        &self,
        method: Method,
        url: &Url,
        media_type: Option<&'static str>,
        body: Vec<u8>,
    ) -> anyhow::Result<Response> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_LENGTH, body.len().into());
        headers.extend(media_type.map(|media_type| (CONTENT_TYPE, HeaderValue::from_static(media_type))));
        successful(self.0.send(&Message { method, headers, body: Some(body) }, url).await?).await
    }

    /// Uploads a blob, and returns its descriptor.
    async fn blob(&self, content: Vec<u8>, media_type: &str) -> anyhow::Result<Value> {
        let (digest, size) = (digest(&content), content.len());
        let uploads = self.0.repository.join("blobs/uploads/")?;
        let started = self.send(Method::POST, &uploads, None, Vec::new()).await?;
        let location = started.headers().get(LOCATION).context("the registry names no upload")?;
        // After a redirect, a relative location is on the other host.
        let mut url = started.url().join(location.to_str()?)?;
        url.query_pairs_mut().append_pair("digest", &digest);
        self.send(Method::PUT, &url, Some("application/octet-stream"), content).await?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": size}))
    }
}

async fn successful(response: Response) -> anyhow::Result<Response> {
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!(DENIED),
        status => {
            let body: Value = serde_json::from_slice(&read(response, MAX_RESPONSE_BYTES).await?).unwrap_or_default();
            let detail = body["errors"][0]["message"].as_str().map(|message| format!(": {message:?}"));
            bail!("the registry answered {status}{:.256}", detail.unwrap_or_default())
        }
    }
}
