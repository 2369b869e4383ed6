//! An OCI registry on loopback, and a key that signs its artifacts in cosign's formats.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode, Uri};
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAGE_SIZE: usize = 10;

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, content)))
}

/// Has one repository. It uses real sockets, so the clock must not be paused.
pub struct FakeRegistry {
    /// `HOST:PORT/NAME`.
    pub repository: String,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    /// By the path in the repository.
    files: HashMap<String, Vec<u8>>,
    /// By their subject. `None` if the registry lacks that API.
    referrers: Option<HashMap<String, Vec<Value>>>,
    /// Digests that it states in place of the true ones, by path.
    stated: HashMap<String, String>,
    is_down: bool,
    requests: Vec<String>,
}

impl Contents {
    fn answer(&mut self, method: &Method, uri: &Uri) -> Response {
        let path = uri.path().trim_start_matches("/v2/plugin/");
        let (kind, name) = path.split_once('/').unwrap_or_default();
        self.requests.push(format!("{method} {kind}"));
        if self.is_down {
            return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "600")]).into_response();
        }
        if let Some(referrers) = self.referrers.as_ref().filter(|_| kind == "referrers") {
            let page: usize = uri.query().and_then(|query| query.parse().ok()).unwrap_or(0);
            let mut pages = referrers.get(name).map_or(&[][..], Vec::as_slice).chunks(PAGE_SIZE).skip(page);
            let index = json!({"manifests": pages.next().unwrap_or_default()}).to_string();
            let link = pages.next().map(|_| [("link", format!("<{}?{}>; rel=\"next\"", uri.path(), page + 1))]);
            return (link, index).into_response();
        }
        let Some(file) = self.files.get(path) else { return StatusCode::NOT_FOUND.into_response() };
        let stated = self.stated.get(path).cloned().unwrap_or_else(|| digest(file));
        ([("docker-content-digest", stated)], file.clone()).into_response()
    }
}

impl FakeRegistry {
    pub async fn start(has_referrers_api: bool) -> Self {
        let referrers = has_referrers_api.then(HashMap::new);
        let contents = Arc::new(Mutex::new(Contents { referrers, ..Contents::default() }));
        let served = contents.clone();
        let router = Router::new().fallback(async move |method: Method, uri: Uri| served.lock().answer(&method, &uri));
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let repository = format!("{}/plugin", listener.local_addr().expect("an address"));
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { repository, contents }
    }

    /// Returns the digest of the manifest.
    pub fn push(&self, tag: &str, component: &[u8]) -> String {
        self.put_manifest(Some(tag), &json!({"layers": [self.put_blob("application/wasm", component)]}))
    }

    /// Stores a bundle as a referrer of the manifest `subject`, as cosign 3 does.
    pub fn attach(&self, subject: &str, bundle: &Value) {
        let layer = self.put_blob(BUNDLE, bundle.to_string().as_bytes());
        let digest = self.put_manifest(None, &json!({"layers": [layer]}));
        if let Some(referrers) = &mut self.contents.lock().referrers {
            return referrers
                .entry(subject.into())
                .or_default()
                .push(json!({"digest": digest, "artifactType": BUNDLE}));
        }
        let referrer = json!({"digest": digest, "artifactType": "application/vnd.oci.empty.v1+json"});
        self.append(&subject.replace(':', "-"), "manifests", referrer);
    }

    /// Adds a signature to the `.sig` tag of the manifest `subject`, as cosign 2 does.
    pub fn attach_to_tag(&self, subject: &str, (payload, signature): (Vec<u8>, Value)) {
        let mut layer = self.put_blob("application/vnd.dev.cosign.simplesigning.v1+json", &payload);
        layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
        self.append(&format!("{}.sig", subject.replace(':', "-")), "layers", layer);
    }

    /// `path` is like `manifests/v1`.
    pub fn put(&self, path: &str, content: &[u8]) {
        self.contents.lock().files.insert(path.into(), content.into());
    }

    /// Makes the registry lie about the digest of what it has at `path`.
    pub fn state_digest(&self, path: &str, digest: &str) {
        self.contents.lock().stated.insert(path.into(), digest.into());
    }

    /// While it is down, it asks to be left alone for ten minutes.
    pub fn set_down(&self, is_down: bool) {
        self.contents.lock().is_down = is_down;
    }

    /// Each is like `HEAD manifests`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.contents.lock().requests)
    }

    fn put_blob(&self, media_type: &str, content: &[u8]) -> Value {
        self.put(&format!("blobs/{}", digest(content)), content);
        json!({"mediaType": media_type, "size": content.len(), "digest": digest(content)})
    }

    fn put_manifest(&self, tag: Option<&str>, manifest: &Value) -> String {
        let json = manifest.to_string().into_bytes();
        let digest = digest(&json);
        [&*digest].into_iter().chain(tag).for_each(|name| self.put(&format!("manifests/{name}"), &json));
        digest
    }

    fn append(&self, tag: &str, list: &str, item: Value) {
        let old = self.contents.lock().files.get(&format!("manifests/{tag}")).cloned().unwrap_or_default();
        let old: Value = serde_json::from_slice(&old).unwrap_or_default();
        let items = Vec::from_iter(old[list].as_array().into_iter().flatten().chain([&item]));
        self.put_manifest(Some(tag), &json!({list: items}));
    }
}

/// A key on P-256.
pub struct Signer(KeyPair);

impl Signer {
    pub fn generate() -> Self {
        Self(KeyPair::generate().expect("a key"))
    }

    /// In PEM.
    pub fn public_key(&self) -> String {
        self.0.public_key_pem()
    }

    /// What `cosign sign` makes for the manifest `subject`.
    pub fn bundle(&self, subject: &str) -> Value {
        self.attestation(subject, "https://sigstore.dev/cosign/sign/v1")
    }

    pub fn attestation(&self, subject: &str, predicate_type: &str) -> Value {
        let subject = json!({"digest": {"sha256": subject.trim_start_matches("sha256:")}});
        let statement = json!({"subject": [subject], "predicateType": predicate_type}).to_string();
        let sig =
            self.sign(format!("DSSEv1 28 application/vnd.in-toto+json {} {statement}", statement.len()).as_bytes());
        let (payload, payload_type) = (ByteString(statement.into()), "application/vnd.in-toto+json");
        json!({"dsseEnvelope": {"payload": payload, "payloadType": payload_type, "signatures": [{"sig": sig}]}})
    }

    /// The payload and the signature of cosign 2.
    pub fn simple_signing(&self, subject: &str) -> (Vec<u8>, Value) {
        let critical =
            json!({"image": {"docker-manifest-digest": subject}, "type": "cosign container image signature"});
        let payload = json!({"critical": critical}).to_string().into_bytes();
        (payload.clone(), self.sign(&payload))
    }

    fn sign(&self, message: &[u8]) -> Value {
        json!(ByteString(self.0.sign(message).expect("a signature")))
    }
}
