//! Requests to one host on the public listener, each on a new connection.

use std::{
    convert::Infallible,
    sync::{
        LazyLock,
        mpsc::{self, TryRecvError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, Response, StatusCode, header::HOST, request};
use http_body_util::{BodyExt, Empty};
use hyper::{
    body::{Body, Incoming},
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::{net::TcpStream, runtime::Runtime};

use super::{environment, eventually, text, wait::WAIT_TIMEOUT};

/// Runs network code to its end, or until [`WAIT_TIMEOUT`] has passed.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_within(WAIT_TIMEOUT, future)
}

fn block_on_within<T>(timeout: Duration, future: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));
    RUNTIME.block_on(async { tokio::time::timeout(timeout, future).await.context("no answer")? })
}

/// `IP:PORT`, with brackets around an IPv6 address.
pub fn socket_address(ip: &Value, port: u16) -> String {
    std::net::SocketAddr::new(text(ip).parse().expect("an IP address"), port).to_string()
}

pub struct HttpClient {
    pub host: String,
    /// `HOST:PORT`.
    pub gateway: String,
    timeout: Duration,
}

impl HttpClient {
    pub fn new(host: String, gateway: String) -> Self {
        Self { host, gateway, timeout: WAIT_TIMEOUT }
    }

    /// A client for a URL, or for a bare host name.
    pub fn at(url: &str) -> Self {
        Self::new(url.rsplit('/').next().unwrap_or(url).into(), environment::gateway())
    }

    /// The same host, at the gateway whose address is in this variable.
    pub fn through(&self, variable: &str) -> Self {
        Self::new(self.host.clone(), environment::variable(variable))
    }

    /// The same host, at one proxy's pod.
    pub fn at_proxy(&self, pod: &Value) -> Self {
        Self::new(self.host.clone(), socket_address(&pod["status"]["podIP"], 8080))
    }

    /// The same client, which waits this much longer for each answer.
    pub fn with_extra_time(self, extra: Duration) -> Self {
        Self { timeout: self.timeout + extra, ..self }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    pub fn request(&self, path: &str) -> request::Builder {
        Request::get(path).header(HOST, &self.host)
    }

    pub async fn connect(&self) -> Result<TcpStream> {
        let gateway = &self.gateway;
        // The node may still route to a pod that has just gone, and that attempt must not use up the whole wait.
        let attempt = tokio::time::timeout(WAIT_TIMEOUT / 6, TcpStream::connect(gateway)).await;
        let stream =
            attempt.unwrap_or_else(|late| Err(late.into())).with_context(|| format!("connecting to {gateway}"))?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub async fn connect_h2c(&self) -> Result<http2::SendRequest<Empty<Bytes>>> {
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(self.connect().await?)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    pub(super) async fn send<B>(&self, request: Request<B>) -> Result<Response<Incoming>>
    where
        B: Body<Data = Bytes, Error = Infallible> + Send + 'static,
    {
        let (mut sender, connection) =
            http1::Builder::new().max_headers(2000).handshake(TokioIo::new(self.connect().await?)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }

    pub fn fetch(&self, request: request::Builder) -> Result<(StatusCode, String)> {
        self.exchange(request).map(|response| (response.status(), response.into_body()))
    }

    pub fn exchange(&self, request: request::Builder) -> Result<Response<String>> {
        block_on_within(self.timeout, async {
            let (head, body) = self.send(request.body(Empty::new())?).await?.into_parts();
            Ok(Response::from_parts(head, String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned()))
        })
        .with_context(|| format!("asking {}", self.host))
    }

    #[track_caller]
    pub fn status(&self, path: &str) -> StatusCode {
        self.fetch(self.request(path)).expect("an answer").0
    }

    /// The test app's report on this request.
    pub fn try_report(&self, request: request::Builder) -> Result<Value> {
        let (status, body) = self.fetch(request)?;
        ensure!(status == StatusCode::OK, "{} answered {status}: {body}", self.host);
        serde_json::from_str(&body).with_context(|| format!("{} answered {body:?}", self.host))
    }

    pub fn try_get(&self, path: &str) -> Result<Value> {
        self.try_report(self.request(path))
    }

    /// The test app's report, from the first try: whatever is Ready must answer.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).expect("the app's report")
    }

    /// The revision that answers.
    #[track_caller]
    pub fn revision(&self) -> String {
        text(&self.get("/")["env"]["K_REVISION"]).into()
    }

    #[track_caller]
    pub fn until_status(&self, wanted: StatusCode) {
        eventually(&format!("{} answers {wanted}", self.host), || {
            let (status, body) = self.fetch(self.request("/"))?;
            ensure!(status == wanted, "{status}: {body}");
            Ok(())
        });
    }

    /// Sends `count` requests at once, and returns their reports.
    #[track_caller]
    pub fn get_at_once(&self, count: usize, path: &str) -> Vec<Value> {
        let reports: Result<_> = thread::scope(|scope| {
            let clients: Vec<_> = (0..count).map(|_| scope.spawn(|| self.try_get(path))).collect();
            clients.into_iter().map(|client| client.join().expect("a client")).collect()
        });
        reports.expect("a report for every request")
    }

    /// Keeps four requests in flight during `action`, requires that none fails, and returns their reports.
    #[track_caller]
    pub fn under_load(&self, action: impl FnOnce()) -> Vec<Value> {
        self.under_load_of(|client| client.try_get("/?sleep=50"), action)
    }

    /// Like [`Self::under_load`], for another request.
    #[track_caller]
    pub fn under_load_of<T: Send>(&self, ask: impl Fn(&Self) -> Result<T> + Sync, action: impl FnOnce()) -> Vec<T> {
        let deadline = Instant::now() + 3 * WAIT_TIMEOUT;
        let client = |stop: mpsc::Receiver<()>| {
            let mut results = Vec::new();
            loop {
                // Looks before asking, so that each client's last request begins after the action has ended.
                let last = stop.try_recv() == Err(TryRecvError::Disconnected) || Instant::now() > deadline;
                results.push(ask(self));
                if last || results.iter().filter(|result| result.is_err()).count() >= 5 {
                    return results;
                }
            }
        };
        let results: Vec<_> = thread::scope(|scope| {
            // Dropping the senders stops the clients, also when the action panics.
            let (senders, clients): (Vec<_>, Vec<_>) =
                (0..4).map(|_| mpsc::channel()).map(|(sender, stop)| (sender, scope.spawn(|| client(stop)))).unzip();
            action();
            drop(senders);
            clients.into_iter().flat_map(|client| client.join().expect("a client")).collect()
        });
        let errors: Vec<_> =
            results.iter().filter_map(|result| result.as_ref().err()).map(|e| format!("{e:#}")).collect();
        assert!(errors.is_empty(), "{} of {} requests failed: {errors:#?}", errors.len(), results.len());
        results.into_iter().flatten().collect()
    }
}
