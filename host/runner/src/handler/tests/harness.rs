use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use ebb_api::wasm::Settings;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OnceCell, watch},
};

use crate::{Component, GuestConfig, Priority, Runtime, RuntimeOptions, Server, Urgency};

/// `tests/guest` and `tests/guest-p3`, which know the same verbs.
pub const GUESTS: [&str; 2] = [P2, P3];
pub const P2: &str = "test_guest";
pub const P3: &str = "test_guest_p3";

pub async fn compile(source: &str, bytes: Vec<u8>) -> Component {
    static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| Runtime::new(RuntimeOptions::default()).unwrap());
    RUNTIME.compile(source, bytes, &Priority::new(Urgency::Wanted)).await.unwrap()
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub struct App {
    address: SocketAddr,
    log: watch::Receiver<String>,
    _server: Server,
}

impl App {
    pub async fn allowing(guest: &str, hosts: &str) -> Self {
        Self::start(guest, |config| config.settings.allowed_hosts = hosts.parse().unwrap()).await
    }

    pub async fn start(guest: &str, change: impl FnOnce(&mut GuestConfig)) -> Self {
        static COMPILED: [OnceCell<Component>; 2] = [const { OnceCell::const_new() }; 2];
        let build = || compile(guest, fs::read(ebb_testing::component(guest)).unwrap());
        Self::of(COMPILED[usize::from(guest == P3)].get_or_init(build).await, change).await
    }

    pub async fn of(component: &Component, change: impl FnOnce(&mut GuestConfig)) -> Self {
        let settings = json!({
            "image": "", "port": 0, "memoryBytes": 64 << 20, "timeoutSeconds": 90, "allowedHosts": [], "folders": [],
        });
        let ((writer, log), (listener, address)) = (watch::channel(String::new()), listen().await);
        let mut config = GuestConfig {
            settings: serde_json::from_value::<Settings>(settings).unwrap(),
            environment: vec![("TARGET".into(), "world".into())],
            mounts: Vec::new(),
            log: Arc::new(move |bytes| writer.send_modify(|log| *log += &String::from_utf8_lossy(bytes))),
            resolver: Box::new(|_| None),
        };
        change(&mut config);
        Self { address, log, _server: Server::start(component, listener, config).unwrap() }
    }

    pub async fn request<B>(&self, path: &str, body: B) -> hyper::Result<Response<Incoming>>
    where
        B: Body<Data = Bytes, Error = std::convert::Infallible> + Send + 'static,
    {
        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = ebb_net::http::http1_client().handshake(stream).await?;
        tokio::spawn(connection);
        sender.send_request(Request::post(path).header("host", "app.example").body(body).unwrap()).await
    }

    pub async fn try_send(&self, path: &str, body: &str) -> hyper::Result<(u16, String)> {
        let (head, body) = self.request(path, Full::from(body.to_owned())).await?.into_parts();
        Ok((head.status.into(), String::from_utf8_lossy(&body.collect().await?.to_bytes()).into()))
    }

    pub async fn call(&self, path: &str) -> (u16, String) {
        self.try_send(path, "").await.unwrap()
    }

    pub fn count_logged(&self, part: &str) -> usize {
        self.log.borrow().matches(part).count()
    }

    pub async fn until_logged(&self, part: &str) {
        let mut log = self.log.clone();
        let found = tokio::time::timeout(std::time::Duration::from_secs(90), log.wait_for(|log| log.contains(part)));
        assert!(found.await.is_ok(), "{part:?} is not in the log:\n{}", *self.log.borrow());
    }
}

#[track_caller]
pub fn assert_answer((status, text): (u16, String), expected: u16, part: &str) {
    assert!(status == expected && text.contains(part), "expected {expected} with {part:?}, got {status} {text:?}");
}
