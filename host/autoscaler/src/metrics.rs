//! Fetches the Prometheus queries that a revision's policy asks for, and has it called when a result changes.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use ebb_api::{SYSTEM_NAMESPACE, plugin::MetricEndpoint, status::Condition};
use ebb_kube::{Key, queue::Queue, secrets::secret_text};
use ebb_plugins::policies::PolicyPlugin;
use ebb_sandbox::autoscaler::Query;
use futures::future::join_all;
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use reqwest::{Url, redirect};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub const UNAVAILABLE: &str = "MetricUnavailable";

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 << 10;

/// By the query's name.
type Results = Arc<Mutex<BTreeMap<String, Result<f64, String>>>>;

pub struct Metrics {
    client: kube::Client,
    queue: Arc<Queue<Key>>,
    http: OnceLock<reqwest::Result<reqwest::Client>>,
}

/// One policy's queries for one revision. They are fetched until this is dropped.
#[derive(Default)]
pub struct Watch {
    queries: Vec<(Query, MetricEndpoint)>,
    results: Results,
    _task: Option<AbortOnDropHandle<()>>,
}

impl Watch {
    pub fn read(
        &mut self,
        metrics: &Arc<Metrics>,
        key: &Key,
        offer: &PolicyPlugin,
        queries: &[Query],
    ) -> anyhow::Result<Vec<(String, f64)>> {
        let allowed = |query: &Query| Ok((query.clone(), offer.endpoint(query, &key.namespace)?.clone()));
        let queries: Vec<_> =
            queries.iter().map(allowed).collect::<anyhow::Result<_>>().inspect_err(|_| *self = Self::default())?;
        if queries != self.queries {
            let results = Results::default();
            let polls = queries.iter().map(|query| metrics.clone().poll(key.clone(), query.clone(), results.clone()));
            let polls = join_all(polls);
            let task = AbortOnDropHandle::new(tokio::spawn(async { drop(polls.await) }));
            *self = Self { queries, results, _task: Some(task) };
        }
        Ok(self
            .results
            .lock()
            .iter()
            .filter_map(|(name, result)| Some((name.clone(), *result.as_ref().ok()?)))
            .collect())
    }

    pub fn trouble(&self) -> Option<Condition> {
        let results = self.results.lock();
        let (name, cause) = results.iter().find_map(|(name, result)| Some((name, result.as_ref().err()?)))?;
        Some(Condition::failed(UNAVAILABLE, format!("The policy decides without its metric {name:?}: {cause}")))
    }
}

impl Metrics {
    pub fn new(client: kube::Client, queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { client, queue, http: OnceLock::new() })
    }

    async fn poll(self: Arc<Self>, key: Key, (query, endpoint): (Query, MetricEndpoint), results: Results) {
        let mut token = None;
        loop {
            let result =
                self.fetch(&query.expression, &endpoint, &mut token).await.map_err(|error| format!("{error:#}"));
            if results.lock().insert(query.name.clone(), result.clone()) != Some(result) {
                self.queue.add(key.clone());
            }
            sleep(endpoint.interval()).await;
        }
    }

    /// A tenant reads the errors, so they leave out the URL.
    async fn fetch(
        &self,
        expression: &str,
        endpoint: &MetricEndpoint,
        token: &mut Option<String>,
    ) -> anyhow::Result<f64> {
        let http = self
            .http
            .get_or_init(|| ebb_net::client::builder()?.redirect(redirect::Policy::none()).timeout(PATIENCE).build());
        let mut url: Url = format!("{}/api/v1/query", endpoint.url.trim_end_matches('/')).parse()?;
        url.query_pairs_mut().append_pair("query", expression);
        let mut request = http.as_ref().map_err(|error| anyhow!("{error}"))?.get(url);
        if let Some(entry) = &endpoint.token_secret {
            if token.is_none() {
                let secret =
                    Api::<Secret>::namespaced(self.client.clone(), SYSTEM_NAMESPACE).get_opt(&entry.name).await?;
                *token = secret.and_then(|secret| secret_text(&secret, &entry.key));
            }
            request =
                request.bearer_auth(token.as_deref().context("the endpoint's tokenSecret does not exist")?.trim());
        }
        let unreachable = |error: reqwest::Error| {
            anyhow!("cannot reach the endpoint {:?}: {}", endpoint.name, anyhow!(error.without_url()).root_cause())
        };
        let answer = request.send().await.map_err(unreachable)?;
        let status = answer.status();
        // It may have been replaced.
        token.take_if(|_| matches!(status.as_u16(), 401 | 403));
        let body = Limited::new(reqwest::Body::from(answer), MAX_ANSWER_BYTES).collect().await;
        let body = body.ok().context("the answer was cut off or is over 256 KiB; the query must give one number")?;
        let answer = serde_json::from_slice(&body.to_bytes()).ok();
        number(&answer.with_context(|| {
            format!("the endpoint {:?} answered {status}, and not as Prometheus does", endpoint.name)
        })?)
    }
}

fn number(answer: &Value) -> anyhow::Result<f64> {
    if let Some(error) = answer["error"].as_str() {
        bail!("the endpoint refuses the query: {error:.256}");
    }
    let result = &answer["data"]["result"];
    let sample = match (answer["data"]["resultType"].as_str(), result.as_array().map_or(0, Vec::len)) {
        (Some("scalar"), _) => result,
        (Some("vector"), 1) => &result[0]["value"],
        (Some("vector"), 0) => bail!("the query matches no series; if that means zero, end it with `or vector(0)`"),
        (Some("vector"), _) => bail!("the query gives several series; wrap it in `sum()` or `max()`"),
        _ => bail!("the query must give one number"),
    };
    let number: f64 =
        sample[1].as_str().and_then(|text| text.parse().ok()).context("the query must give one number")?;
    ensure!(number.is_finite(), "the query gives {number}");
    Ok(number)
}
