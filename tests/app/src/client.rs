//! One HTTP request, since the app's image has no curl.

use bytes::Bytes;
use http::{Request, Uri, header::HOST};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::Result;

/// Returns the body of a successful answer.
pub async fn get(url: &str) -> Result<String> {
    let url: Uri = url.parse()?;
    let authority = url.authority().ok_or("the URL has no host")?;
    let stream = TcpStream::connect((authority.host(), authority.port_u16().unwrap_or(80))).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get(url.path()).header(HOST, authority.as_str()).body(Empty::<Bytes>::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
    if head.status.is_success() { Ok(body) } else { Err(format!("{}: {body}", head.status).into()) }
}
