//! Sends one kind of message to a collector, by gRPC or by HTTP. Nothing is sent twice.

use std::time::Duration;

use anyhow::{Context, anyhow};
use ebb_api::config::Collector;
use http::{header::CONTENT_TYPE, uri::PathAndQuery};
use prost::Message;
use rustls::RootCertStore;
use tokio::time::timeout;
use tonic::{
    client::Grpc,
    transport::{Channel, ClientTlsConfig},
};
use tonic_prost::ProstCodec;

use crate::outbox::Loss;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Signal {
    pub name: &'static str,
    pub grpc_method: &'static str,
}

pub struct Transport {
    signal: Signal,
    collector: Collector,
    loss: Loss,
    /// Made anew after a failure, since a connection may be dead without a word.
    client: Option<Client>,
    is_failing: bool,
}

enum Client {
    Http(reqwest::Client),
    Grpc(Grpc<Channel>),
}

impl Transport {
    pub fn new(signal: Signal, collector: Collector, loss: &Loss) -> Self {
        Self { signal, collector, loss: loss.clone(), client: None, is_failing: false }
    }

    /// Returns whether it arrived. If not, `items` count as lost.
    pub async fn send(&mut self, message: impl Message + 'static, items: usize) -> bool {
        let outcome = timeout(PATIENCE, self.try_send(message)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("no answer within {PATIENCE:?}")));
        let (signal, url) = (self.signal.name, &self.collector.url);
        match (&outcome, std::mem::replace(&mut self.is_failing, outcome.is_err())) {
            (Err(error), false) => tracing::warn!("cannot export {signal} to {url}: {error:#}"),
            (Ok(()), true) => tracing::info!("{signal} reach {url} again"),
            _ => {}
        }
        if self.is_failing {
            self.client = None;
            self.loss.add(items);
        }
        !self.is_failing
    }

    async fn try_send<M: Message + 'static>(&mut self, message: M) -> anyhow::Result<()> {
        let client = match self.client.take() {
            Some(client) => client,
            None => Client::new(&self.collector)?,
        };
        match self.client.insert(client) {
            Client::Http(client) => {
                let mut url = reqwest::Url::parse(&self.collector.url.to_string())?;
                if url.path() == "/" {
                    url.set_path(&format!("/v1/{}", self.signal.name));
                }
                let request = client.post(url).header(CONTENT_TYPE, "application/x-protobuf");
                let mut response = request.body(message.encode_to_vec()).send().await?.error_for_status()?;
                // Only then can the connection be used again.
                while response.chunk().await?.is_some() {}
            }
            Client::Grpc(client) => {
                let method = PathAndQuery::from_static(self.signal.grpc_method);
                client.ready().await?;
                client.unary(tonic::Request::new(message), method, ProstCodec::<M, ()>::default()).await?;
            }
        }
        Ok(())
    }
}

impl Client {
    fn new(Collector { url, is_grpc }: &Collector) -> anyhow::Result<Self> {
        let is_secure = url.scheme_str() == Some("https");
        if !is_grpc {
            let client = match is_secure {
                true => ebb_net::client::builder()?,
                // Loading the authorities takes time and memory.
                false => reqwest::Client::builder().tls_certs_only([]),
            };
            return Ok(Self::Http(client.build()?));
        }
        let authority = url.authority().context("the URL has no host")?;
        let scheme = if is_secure { "https" } else { "http" };
        let mut endpoint = Channel::from_shared(format!("{scheme}://{authority}"))?;
        if is_secure {
            let (mut roots, own) = (RootCertStore::empty(), rustls_native_certs::load_native_certs().certs);
            roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned().chain(own));
            endpoint = endpoint.tls_config(ClientTlsConfig::new().trust_anchors(roots.roots))?;
        }
        Ok(Self::Grpc(Grpc::new(endpoint.connect_lazy())))
    }
}
