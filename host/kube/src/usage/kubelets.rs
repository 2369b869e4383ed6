//! Reads the kubelets' `/metrics/resource`.
//!
//! Whoever controls a node could reuse the token that its kubelet is sent. So that is never the controller's token, but a
//! short-lived one of an account that may read only the nodes' metrics.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::SYSTEM_NAMESPACE;
use ebb_net::client::{read, root_cause, tls_error};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::{Node, ServiceAccount},
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use reqwest::{Certificate, redirect};
use tokio::time::Instant;

use super::{exposition, meter::ContainerUsage};
use crate::key::Key;

const ACCOUNT: &str = "ebb-usage";

/// The least that Kubernetes allows.
const TOKEN_SECONDS: i64 = 600;
const SESSION_LIFE: Duration = Duration::from_secs(300);

/// A node with 250 pods sends about 300 KiB.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

pub struct Kubelets {
    client: Client,
    authority: PathBuf,
    session: Mutex<Option<Arc<Session>>>,
}

/// It is replaced before its token expires, which also picks up a new authority and forgets the nodes that are gone.
pub struct Session {
    started: Instant,
    nodes: Api<Node>,
    http: reqwest::Client,
    token: String,
    /// By the node's name.
    addresses: Mutex<HashMap<String, SocketAddr>>,
}

impl Kubelets {
    pub fn new(client: Client, authority: PathBuf) -> Self {
        Self { client, authority, session: Mutex::default() }
    }

    pub async fn session(&self) -> anyhow::Result<Arc<Session>> {
        if let Some(session) = self.session.lock().clone().filter(|session| session.started.elapsed() < SESSION_LIFE) {
            return Ok(session);
        }
        let session = Session {
            started: Instant::now(),
            nodes: Api::all(self.client.clone()),
            http: self.http_client().context("ebb cannot read the cluster's authority, to verify the kubelets")?,
            token: self.token().await.with_context(|| format!("ebb gets no token of {ACCOUNT} for the kubelets"))?,
            addresses: Mutex::default(),
        };
        Ok(self.session.lock().insert(session.into()).clone())
    }

    /// Trusts the cluster's authority and no other.
    fn http_client(&self) -> anyhow::Result<reqwest::Client> {
        // reqwest takes the provider that this installs.
        ebb_net::tls::provider();
        let roots = Certificate::from_pem_bundle(&std::fs::read(&self.authority)?)?;
        Ok(reqwest::Client::builder().tls_certs_only(roots).no_proxy().redirect(redirect::Policy::none()).build()?)
    }

    async fn token(&self) -> anyhow::Result<String> {
        let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..Default::default() };
        let request = TokenRequest { spec, ..Default::default() };
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), SYSTEM_NAMESPACE);
        let answer = accounts.create_token_request(ACCOUNT, &PostParams::default(), &request).await.map_err(brief)?;
        answer.status.map(|status| status.token).context("the answer has none")
    }
}

impl Session {
    /// Every pod of the node.
    pub async fn scrape(&self, node: &str) -> anyhow::Result<HashMap<Key, Vec<ContainerUsage>>> {
        let address = self.address(node).await.with_context(|| format!("ebb cannot find the kubelet of {node}"))?;
        let request = self.http.get(format!("https://{address}/metrics/resource")).bearer_auth(&self.token);
        let response = request.send().await.map_err(|error| match tls_error(&error) {
            Some(rustls::Error::InvalidCertificate(_)) => anyhow!(
                "the kubelet of {node} has no certificate for its address from the cluster's authority; install \
                 metrics-server, or give the kubelets such certificates with serverTLSBootstrap"
            ),
            _ => anyhow!("the kubelet of {node} cannot be reached: {}", root_cause(&error)),
        })?;
        match response.status().as_u16() {
            200 => {}
            401 | 403 => bail!(
                "the kubelet of {node} refuses the account {ACCOUNT}, which needs the kubelet's webhook authentication \
                 and the right to get nodes/metrics"
            ),
            status => bail!("the kubelet of {node} answers {status}"),
        }
        let body = read(response, MAX_RESPONSE_BYTES).await;
        let body = body.map_err(|error| anyhow!("the kubelet of {node} cannot be read: {}", error.root_cause()))?;
        let text = String::from_utf8_lossy(&body);
        ensure!(!exposition::reports_failure(&text), "the kubelet of {node} cannot measure its containers");
        Ok(exposition::containers(&text))
    }

    async fn address(&self, node: &str) -> anyhow::Result<SocketAddr> {
        if let Some(address) = self.addresses.lock().get(node) {
            return Ok(*address);
        }
        let status = self.nodes.get(node).await.map_err(brief)?.status.unwrap_or_default();
        let ip = ["InternalIP", "ExternalIP"].into_iter().find_map(|kind| {
            let mut addresses = status.addresses.iter().flatten().filter(|address| address.type_ == kind);
            addresses.find_map(|address| address.address.parse::<IpAddr>().ok())
        });
        let port = status.daemon_endpoints.and_then(|it| u16::try_from(it.kubelet_endpoint?.port).ok());
        let address = SocketAddr::from(ip.zip(port).context("the Node's status lacks its IP address or port")?);
        self.addresses.lock().insert(node.into(), address);
        Ok(address)
    }
}

fn brief(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{:.256}", status.message),
        other => anyhow!("{}", anyhow!(other).root_cause()),
    }
}
