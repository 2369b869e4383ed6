//! Finds the signatures that cosign has stored beside a manifest: among its referrers, and under its `.sig` tag.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::{
    Method, StatusCode, Url,
    header::{HeaderMap, LINK},
};
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    image::RemoteImage,
    signature::{Ignored, SIGN_PREDICATE, Signature},
    transport::MAX_RESPONSE_BYTES,
};

/// Of the referrers API.
const MAX_PAGES: usize = 8;
/// Of the manifests that may hold a signature, and again of their layers.
const MAX_ATTACHMENTS: usize = 32;
/// A bundle with a log entry and a timestamp has a few KiB.
const MAX_LAYER_BYTES: u64 = 128 << 10;

/// The start of the media type, which goes on with a version.
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
/// Under the fallback tag, cosign lists a bundle with the type of its empty config.
const ARTIFACT_TYPES: [&str; 3] =
    [BUNDLE, "application/vnd.oci.empty.v1+json", "application/vnd.dev.cosign.artifact.sig.v1+json"];

/// What a registry has for one manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signatures {
    pub found: Vec<Signature>,
    #[serde(skip)]
    pub ignored: BTreeSet<Ignored>,
    /// While the registry lists the same, nothing needs to be read again.
    #[serde(skip)]
    listing: Option<Listing>,
}

#[derive(Clone, Debug, PartialEq)]
struct Listing {
    referrers: Vec<Descriptor>,
    has_more_pages: bool,
    /// The paths of the manifests under the referrers' fallback tag and under the `.sig` tag.
    fallback: Option<String>,
    sig: Option<String>,
}

/// An index or a manifest.
#[derive(Default, Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    digest: oci_spec::image::Digest,
    #[serde(default)]
    media_type: String,
    #[serde(default)]
    size: u64,
    artifact_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    fn annotation(&self, name: &str) -> Option<&str> {
        Some(self.annotations.as_ref()?.get(name)?)
    }
}

impl Signatures {
    /// Asks again for the signatures of the manifest `subject`. If they are as before, that spends no pull quota.
    /// An error means that the registry has not said what it has.
    pub async fn refreshed(&self, image: &RemoteImage, subject: &str) -> anyhow::Result<Self> {
        let tag = subject.replace(':', "-");
        let (referrers, has_more_pages) = referrers(image, subject).await?;
        let (fallback, sig) = (image.resolve_tag(&tag).await?, image.resolve_tag(&format!("{tag}.sig")).await?);
        let listing = Listing { referrers, has_more_pages, fallback, sig };
        if self.listing.as_ref() == Some(&listing) {
            return Ok(self.clone());
        }
        let mut signatures = Self::default();
        signatures.read(image, subject, &listing).await?;
        // Without a digest a tag may change unseen, and what is incomplete may be completed.
        let has_digests = listing.fallback.iter().chain(&listing.sig).all(|path| path.contains(':'));
        signatures.listing = Some(listing).filter(|_| has_digests && !signatures.ignored.contains(&Ignored::Malformed));
        Ok(signatures)
    }

    async fn read(&mut self, image: &RemoteImage, subject: &str, listing: &Listing) -> anyhow::Result<()> {
        let mut referrers = listing.referrers.clone();
        if let Some(path) = &listing.fallback {
            referrers.extend(self.manifest(image, path).await?.manifests.unwrap_or_default());
        }
        referrers.retain(|referrer| self.may_be_signature(referrer));
        let referrers = referrers.iter().map(|referrer| format!("manifests/{}", referrer.digest));
        let paths = Vec::from_iter(listing.sig.clone().into_iter().chain(referrers));

        let mut layers = Vec::new();
        for path in paths.iter().take(MAX_ATTACHMENTS) {
            // cosign appends to the `.sig` manifest, so the newest come first.
            let all = self.manifest(image, path).await?.layers.unwrap_or_default().into_iter().rev();
            layers
                .extend(all.filter(|layer| layer.media_type.starts_with(BUNDLE) || layer.media_type == SIMPLE_SIGNING));
            if layers.len() > MAX_ATTACHMENTS {
                break;
            }
        }
        if listing.has_more_pages || paths.len().max(layers.len()) > MAX_ATTACHMENTS {
            self.ignored.insert(Ignored::TooMany);
        }
        for layer in layers.iter().take(MAX_ATTACHMENTS) {
            match signature(image, layer).await?.and_then(|found| found.check_claim(subject).map(|()| found)) {
                Ok(signature) => self.found.push(signature),
                Err(reason) => drop(self.ignored.insert(reason)),
            }
        }
        Ok(())
    }

    /// Nobody has signed what a list says, so this only saves requests.
    fn may_be_signature(&mut self, referrer: &Descriptor) -> bool {
        if referrer.annotation("dev.sigstore.bundle.predicateType").is_some_and(|stated| stated != SIGN_PREDICATE) {
            self.ignored.insert(Ignored::Attestation);
            return false;
        }
        referrer.artifact_type.as_ref().is_none_or(|stated| ARTIFACT_TYPES.iter().any(|one| stated.starts_with(one)))
    }

    async fn manifest(&mut self, image: &RemoteImage, path: &str) -> anyhow::Result<Manifest> {
        let json = image.get_if_present(path, MAX_RESPONSE_BYTES).await?;
        let manifest = json.and_then(|json| serde_json::from_slice(&json).ok());
        self.ignored.extend(manifest.is_none().then_some(Ignored::Malformed));
        Ok(manifest.unwrap_or_default())
    }
}

async fn signature(image: &RemoteImage, layer: &Descriptor) -> anyhow::Result<Result<Signature, Ignored>> {
    if layer.size > MAX_LAYER_BYTES {
        return Ok(Err(Ignored::TooLarge));
    }
    let content = image.get_if_present(&format!("blobs/{}", layer.digest), 1 << 20).await?;
    let matches = |content: &Vec<u8>| content.len() as u64 == layer.size && digest(content) == layer.digest.as_ref();
    Ok(match (content.filter(matches), layer.annotation("dev.cosignproject.cosign/signature")) {
        (Some(bundle), _) if layer.media_type.starts_with(BUNDLE) => Signature::from_bundle(&bundle),
        (Some(payload), Some(signature)) => Signature::from_simple_signing(payload, signature),
        _ => Err(Ignored::Malformed),
    })
}

/// Also says whether pages were left unread. A registry without this API has none.
async fn referrers(image: &RemoteImage, subject: &str) -> anyhow::Result<(Vec<Descriptor>, bool)> {
    let (mut referrers, mut url) = (Vec::new(), image.url(&format!("referrers/{subject}"))?);
    for _ in 0..MAX_PAGES {
        let response = image.send(Method::GET, &url).await?;
        // Registries that lack the API answer with 400, 404, 405, 406 and more.
        if response.status() != StatusCode::OK {
            return Ok((referrers, false));
        }
        let next = next_page(&url, response.headers());
        let json = ebb_net::client::read(response, 1 << 20).await?;
        referrers.extend(serde_json::from_slice::<Manifest>(&json).unwrap_or_default().manifests.unwrap_or_default());
        match next {
            Some(next) => url = next,
            None => return Ok((referrers, false)),
        }
    }
    Ok((referrers, true))
}

/// From `Link: <URL>; rel="next"`, if that is on the same host.
fn next_page(url: &Url, headers: &HeaderMap) -> Option<Url> {
    let (target, parameters) = headers.get(LINK)?.to_str().ok()?.trim().strip_prefix('<')?.split_once('>')?;
    url.join(target).ok().filter(|next| parameters.contains("next") && next.origin() == url.origin())
}
