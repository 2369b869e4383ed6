//! The app's paths.
//!
//! | Path | Answer |
//! |---|---|
//! | `/ready` | 200 or 503; `/ready/on` and `/ready/off` choose which, for gRPC too |
//! | `/ready/hang` | A report, after which `/ready` never answers |
//! | `/grpc.health.v1.Health/*` | The gRPC health service |
//! | `/echo` | The request's body as it arrives, and the pod's name in `x-pod` |
//! | `/links` | 1,000 `Link` headers, 100 KB in all |
//! | `/hang-up` | None: the request is counted and its connection closed |
//! | `/die` | The first bytes of one, and then the process ends |
//! | `/exit/CODE` | None: the process ends with that code |
//! | `/websocket` | Each message, sent back |
//! | `/read/PATH` | `{"text": ...}`, with the content of that file |
//! | `/fetch/HOST/PATH` | What that answers |
//! | `/say/TEXT` | A report, after printing the text |
//! | `/hog` | None: it takes memory until it is killed |
//! | `/flaky` | A report, or 500 for one request in every `FAIL_EVERY` |
//! | any other | A JSON report on the request and the pod, after `?sleep=MS` |

use std::{collections::BTreeMap, env, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tonic::{body::Body, codegen::Service};

use crate::{Result, client, state::State, websocket};

pub async fn handle(state: Arc<State>, peer: SocketAddr, request: Request<Incoming>) -> Result<Response<Body>> {
    match request.uri().path() {
        "/ready" if state.is_hung() => std::future::pending().await,
        "/ready/hang" => {
            state.hang();
            report(&state, peer, &request).await
        }
        "/ready" => {
            state.count_probe();
            let status = if state.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            Ok(Response::builder().status(status).body(Body::empty())?)
        }
        path @ ("/ready/on" | "/ready/off") => {
            state.set_ready(path == "/ready/on").await;
            report(&state, peer, &request).await
        }
        path if path.starts_with("/grpc.health.v1.Health/") => {
            state.count_probe();
            Ok(state.health_server().call(request).await?)
        }
        "/echo" => Ok(Response::builder().header("x-pod", pod()).body(Body::new(request.into_body()))?),
        "/links" => {
            let links = (0..1000).map(|number| format!("</{number:080}.css>; rel=preload"));
            Ok(links.fold(Response::builder(), |response, link| response.header("link", link)).body(Body::empty())?)
        }
        "/hang-up" => {
            state.count_hang_up();
            Err("asked to hang up".into())
        }
        "/die" => {
            let exit = async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                std::process::exit(1)
            };
            let frames = stream::iter([Result::Ok(Frame::data(Bytes::from("part")))]).chain(stream::once(exit));
            Ok(Response::new(Body::new(StreamBody::new(frames))))
        }
        path if let Some(code) = path.strip_prefix("/exit/") => std::process::exit(code.parse()?),
        "/flaky"
            if env::var("FAIL_EVERY")
                .is_ok_and(|every| every.parse().is_ok_and(|every| state.is_due_to_fail(every))) =>
        {
            Ok(Response::builder().status(StatusCode::INTERNAL_SERVER_ERROR).body(Body::empty())?)
        }
        "/websocket" => websocket::accept(request),
        "/hog" => Err(format!("{} bytes were not too many", std::hint::black_box(vec![1_u8; 1 << 30]).len()).into()),
        path if let Some(file) = path.strip_prefix("/read") => {
            Ok(Response::new(Body::new(json!({"text": std::fs::read_to_string(file).ok()}).to_string())))
        }
        path if let Some(target) = path.strip_prefix("/fetch/") => {
            Ok(Response::new(Body::new(client::get(&format!("http://{target}")).await?)))
        }
        path if let Some(text) = path.strip_prefix("/say/") => {
            println!("{text}");
            report(&state, peer, &request).await
        }
        _ => report(&state, peer, &request).await,
    }
}

async fn report(state: &State, peer: SocketAddr, request: &Request<Incoming>) -> Result<Response<Body>> {
    let _running = state.begin_request();
    if let Some(milliseconds) = request.uri().query().and_then(|query| query.strip_prefix("sleep=")) {
        tokio::time::sleep(Duration::from_millis(milliseconds.parse()?)).await;
    }
    // Repeated headers are joined, so that one that was added to cannot pass for one that was replaced.
    let mut headers = BTreeMap::<&str, String>::new();
    for (name, value) in request.headers() {
        let value = value.to_str()?;
        headers.entry(name.as_str()).and_modify(|all| *all += &format!(", {value}")).or_insert_with(|| value.into());
    }
    let report = json!({
        "pod": pod(),
        "run": state.run(),
        "resumes": state.resumes(),
        "env": env::vars().collect::<BTreeMap<_, _>>(),
        "ready": state.is_ready(),
        "probes": state.probes(),
        "hangUps": state.hang_ups(),
        "peak": state.peak(),
        "connection": peer.to_string(),
        "protocol": format!("{:?}", request.version()),
        "uri": request.uri().to_string(),
        "headers": headers,
    });
    Ok(Response::builder().header("content-type", "application/json").body(Body::new(report.to_string()))?)
}

fn pod() -> String {
    env::var("HOSTNAME").unwrap_or_default()
}
